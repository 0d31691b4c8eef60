//! Opens a file or standard input, plain or gzipped, as a stream of text.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::FileError;

const HEAD_BYTES: u64 = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(crate) struct Input {
    pub origin: Origin,
    /// The first lines, to tell formats apart by.
    pub head: String,
    /// Everything, the head included.
    pub text: BufReader<Box<dyn Read>>,
}

/// The name of an input in errors.
#[derive(Clone)]
pub(crate) struct Origin(pub String);

impl Origin {
    pub fn error(&self, cause: impl Display) -> FileError {
        FileError::new(&self.0, None, cause)
    }

    pub fn error_at(&self, line: u64, cause: impl Display) -> FileError {
        FileError::new(&self.0, Some(line), cause)
    }
}

impl Input {
    /// `-` is standard input. Reading fails past `most_mib` MiB of unpacked text.
    pub fn open(path: &Path, most_mib: u64) -> Result<Self, FileError> {
        if path == Path::new("-") {
            return Self::of("standard input".into(), Ok(Box::new(io::stdin())), most_mib);
        }
        let file = File::open(path).map(|file| Box::new(file) as Box<dyn Read>);
        Self::of(path.display().to_string(), file, most_mib)
    }

    pub fn of(
        name: String,
        file: io::Result<Box<dyn Read>>,
        most_mib: u64,
    ) -> Result<Self, FileError> {
        let origin = Origin(name);
        let open = || -> io::Result<_> {
            let (magic, mut bytes) = peek(file?, GZIP_MAGIC.len() as u64)?;
            if magic == GZIP_MAGIC {
                bytes = Box::new(MultiGzDecoder::new(bytes));
            }
            let text = Limited { text: DecodeReaderBytes::new(bytes), read: 0, most_mib };
            let (head, text) = peek(text, HEAD_BYTES)?;
            if head.contains(&b'\n') || !head.contains(&b'\r') {
                return Ok((head, text));
            }
            // A spreadsheet's "CSV (Macintosh)" ends lines with a carriage return alone.
            peek(Cursor::new(io::read_to_string(text)?.replace('\r', "\n")), HEAD_BYTES)
        };
        let (head, text) = open().map_err(|error| origin.error(error))?;
        Ok(Self { origin, head: String::from_utf8_lossy(&head).into(), text: BufReader::new(text) })
    }
}

fn peek(mut stream: impl Read + 'static, count: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut first = Vec::new();
    stream.by_ref().take(count).read_to_end(&mut first)?;
    Ok((first.clone(), Box::new(Cursor::new(first).chain(stream))))
}

/// Fails at its limit, where [`Read::take`] would cut the input short in silence.
struct Limited<R> {
    text: R,
    read: u64,
    most_mib: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other("the archive is cut short; fetch it again")
            }
            _ => error,
        })?;
        self.read += count as u64;
        if self.read > self.most_mib << 20 {
            let most = self.most_mib;
            return Err(io::Error::other(format!("it is over {most} MiB; give a smaller file")));
        }
        Ok(count)
    }
}
