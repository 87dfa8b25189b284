#![forbid(unsafe_code)]

mod cells;
mod program;
mod table;

pub use cells::Cells;
pub use program::Program;
pub use table::Table;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] memloom_sim::LoadError),
    #[error(transparent)]
    Records(#[from] memloom_records::Error),
}
