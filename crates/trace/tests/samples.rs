//! Traces of format version 1, as they were recorded, cut and damaged.

use memloom_trace::filter::{Filter, Selection};
use memloom_trace::locality::Locality;
use memloom_trace::picture::Picture;
use memloom_trace::{Access, Ending, Error, Reader};

/// The end-to-end tests' `walk.c` with 20 rounds on RV32, under their `forgetful.c` and
/// `call-path`. It has every kind of record.
const WALK: &[u8] = include_bytes!("samples/walk.mltrace");
/// Of the first five fields of each line that their `witness.c` printed in that run.
const WALK_CHECKSUM: u32 = 0x9717_308f;
/// On x86-64, a program stored 0 to 999 in a variable and then killed itself.
const KILLED: &[u8] = include_bytes!("samples/killed.mltrace");

fn read(bytes: &[u8]) -> Result<(Vec<Access>, Ending), Error> {
    let (mut reader, mut accesses) = (Reader::new(bytes)?, Vec::new());
    while let Some(batch) = reader.next_batch()? {
        accesses.extend(batch.accesses);
    }
    Ok((accesses, reader.ending()))
}

/// Each chunk's place, head included.
fn chunks(bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
    let at = |start: usize| {
        let length = u32::from_le_bytes(*bytes.get(start + 4..)?.first_chunk()?);
        Some(start..start + 16 + length as usize)
    };
    std::iter::successors(at(16), |chunk| at(chunk.end)).collect()
}

#[test]
fn a_whole_trace_has_what_the_hooks_received() {
    let (accesses, ending) = read(WALK).unwrap();
    let line = |access: &Access| {
        let Access { address, size, value, context, .. } = access;
        format!("{} {address:x} {size} {value:09x} {context:x}\n", access.kind())
    };
    let text: String = accesses.iter().map(line).collect();
    assert_eq!((crc32fast::hash(text.as_bytes()), ending), (WALK_CHECKSUM, Ending::Whole));
}

#[test]
fn a_killed_program_leaves_its_last_accesses_in_a_buffer() {
    let (accesses, ending) = read(KILLED).unwrap();
    assert!(accesses.iter().map(|access| access.value).eq(0..1000));
    assert_eq!(ending, Ending::Unfinished);
}

#[test]
fn every_beginning_gives_the_first_accesses_and_is_called_cut_short() {
    let (all, header) = (read(WALK).unwrap().0, chunks(WALK)[0].end);
    let mut most = 0;
    for length in 0..WALK.len() {
        match read(&WALK[..length]) {
            Ok((accesses, ending)) => {
                assert!(all.starts_with(&accesses) && ending.is_cut_short(), "at {length}");
                assert!(accesses.len() >= most);
                most = accesses.len();
            }
            Err(error) => assert!(matches!(error, Error::NoHeader) && length < header),
        }
    }
    assert_eq!(most, all.len());
}

#[test]
fn a_flipped_bit_anywhere_is_an_error() {
    for place in 0..WALK.len() {
        let mut bytes = WALK.to_vec();
        bytes[place] ^= 1 << (place % 8);
        let chunk = chunks(WALK).into_iter().find(|chunk| chunk.contains(&place));
        match (read(&bytes), chunk) {
            (Err(Error::Damaged { offset, .. }), Some(chunk)) => {
                assert_eq!(offset, chunk.start as u64)
            }
            (Err(Error::NotATrace | Error::Version(_)), None) => {}
            _ => panic!("byte {place} went unnoticed"),
        }
    }
}

#[test]
fn a_missing_or_repeated_chunk_is_an_error() {
    let [_, first, _, _, ..] = &chunks(WALK)[..] else { panic!("the sample is too short") };
    let missing = [&WALK[..first.start], &WALK[first.end..]].concat();
    let repeated = [&WALK[..first.end], &WALK[first.start..]].concat();
    for bytes in [missing, repeated, [WALK, WALK].concat()] {
        assert!(matches!(read(&bytes), Err(Error::Damaged { .. })));
    }
}

/// With checksums that match, nonsense reaches the decoder and all that comes after it.
#[test]
fn nonsense_gives_accesses_or_an_error_but_no_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut errors, mut accesses) = (0, 0);
    for round in 0..3000 {
        let mut bytes = [WALK, KILLED][round % 2].to_vec();
        let chunk = random.choice(chunks(&bytes)).unwrap();
        let (head, body) = bytes[chunk].split_at_mut(16);
        for _ in 0..3 {
            body[random.usize(..body.len().min(2000))] = random.u8(..);
        }
        head[8..12].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        let checksum = crc32fast::hash(&head[..12]);
        head[12..].copy_from_slice(&checksum.to_le_bytes());
        match read(&bytes) {
            Ok((found, _)) => accesses += found.len(),
            Err(_) => errors += 1,
        }
        if round % 15 == 0 {
            analyse(&bytes);
        }
    }
    assert!(errors > 500 && accesses > 100_000, "{errors} errors, {accesses} accesses");
}

fn analyse(bytes: &[u8]) {
    let Ok(mut reader) = Reader::new(bytes) else { return };
    let filter = Filter { addresses: Some(1..=u64::MAX), ..Filter::default() };
    let (mut selection, mut picture) = (Selection::new(&filter), Picture::default());
    let mut locality = Locality::new(1, 64);
    while let Ok(Some(batch)) = reader.next_batch() {
        selection.runs(batch).for_each(|run| picture.add(run));
        batch.accesses.iter().for_each(|access| _ = locality.add(access));
    }
    locality.report();
    picture.write_svg("", &mut std::io::sink()).unwrap();
}
