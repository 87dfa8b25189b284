/// What is wrong with a site. The later ones are found only by a trial that got further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it can leave without reaching its end")]
    Leaves,
    #[error("it makes no access through its base register")]
    NoAccess,
    #[error("it touches memory other than its two cells")]
    Stray,
    #[error("it does not give the value that the cells hold")]
    WrongResult,
    #[error("it does not leave the right codeword in the cells")]
    WrongCells,
    #[error("it takes a valid codeword for a fault")]
    FalseAlarm,
    #[error("it does not hand the same access to the runtime, or loses the result")]
    WrongHandover,
    #[error("it touches a cell while interrupts are enabled")]
    Divisible,
    #[error("it changes the runtime's data, and uses it while interrupts are enabled")]
    SharesState,
    #[error("it does not leave interrupts as they were")]
    InterruptsChanged,
    #[error("it misses a flipped bit that the codec catches")]
    Unchecked,
    #[error("it gives one value the same cells twice, which the codec never does")]
    Repeats,
    #[error("at a plain address it does not make the one raw access")]
    NotRaw,
}

pub(crate) fn require(condition: bool, flaw: Flaw) -> Result<(), Flaw> {
    if condition { Ok(()) } else { Err(flaw) }
}
