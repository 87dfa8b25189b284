//! Static libraries: reads GNU, BSD and thin archives, and writes GNU ones.

use std::borrow::Cow;
use std::path::Path;

use object::read::archive::ArchiveFile;

use crate::Error;
use crate::elf::{class_of, defined_symbols};

const HEADER_SIZE: usize = size_of::<object::archive::Header>();

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    pub name: String,
    pub data: Cow<'a, [u8]>,
}

/// `path` is where the archive lies, since a thin one names its members relative to itself.
pub fn read<'a>(bytes: &'a [u8], path: &Path) -> Result<Vec<Member<'a>>, Error> {
    let archive = ArchiveFile::parse(bytes)?;
    let members = archive.members().map(|member| {
        let member = member?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let data = if member.is_thin() {
            let path = path.parent().unwrap_or(Path::new("")).join(&name);
            Cow::Owned(read_regular_file(&path).map_err(|cause| Error::ThinMember { path, cause })?)
        } else {
            Cow::Borrowed(member.data(bytes)?)
        };
        Ok(Member { name, data })
    });
    members.collect()
}

/// A device or a pipe might never end.
fn read_regular_file(path: &Path) -> std::io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    std::fs::read(path)
}

/// The same members always give the same bytes. The symbol index, which GNU ld needs, covers the
/// RISC-V objects; lld looks into every member itself, and so finds bitcode too.
pub fn write(members: &[Member]) -> Result<Vec<u8>, Error> {
    let mut long_names = Vec::new();
    let mut header_names = Vec::new();
    let mut symbol_names = Vec::new();
    let mut symbol_offsets = Vec::new();
    let mut members_size = 0;
    for Member { name, data } in members {
        if name.contains(['\n', '\0']) {
            return Err(Error::Unsupported(format!("the member name {name:?}")));
        }
        header_names.push(format!("/{}", long_names.len()));
        long_names.extend(name.bytes().chain(*b"/\n"));
        if class_of(data).is_ok() {
            for symbol in defined_symbols(data)?.iter().filter(|symbol| !symbol.is_local) {
                symbol_names.extend(symbol.name.iter().chain(b"\0"));
                symbol_offsets.push(members_size);
            }
        }
        members_size += stored_size(data.len());
    }

    let index_size = 4 + 4 * symbol_offsets.len() + symbol_names.len();
    let first_member =
        object::archive::MAGIC.len() + stored_size(index_size) + stored_size(long_names.len());
    if u32::try_from(first_member + members_size).is_err() {
        return Err(Error::Unsupported("an archive of over 4 GiB".to_owned()));
    }
    let mut index = (symbol_offsets.len() as u32).to_be_bytes().to_vec();
    index.extend(symbol_offsets.iter().flat_map(|at| ((first_member + at) as u32).to_be_bytes()));
    index.append(&mut symbol_names);

    let mut archive = Vec::with_capacity(first_member + members_size);
    archive.extend(object::archive::MAGIC);
    append(&mut archive, "/", &index);
    append(&mut archive, "//", &long_names);
    for (name, member) in header_names.iter().zip(members) {
        append(&mut archive, name, &member.data);
    }
    Ok(archive)
}

fn stored_size(size: usize) -> usize {
    HEADER_SIZE + size.next_multiple_of(2)
}

fn append(archive: &mut Vec<u8>, name: &str, data: &[u8]) {
    let end = archive.len() + stored_size(data.len());
    let (date, owner, group, mode, size) = (0, 0, 0, 644, data.len());
    archive
        .extend(format!("{name:<16}{date:<12}{owner:<6}{group:<6}{mode:<8}{size:<10}`\n").bytes());
    archive.extend_from_slice(data);
    archive.resize(end, b'\n');
}
