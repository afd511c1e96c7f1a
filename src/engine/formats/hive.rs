//! Hive's folders for partitions: `dt=2026-01-31/country=FR`.

use std::{fmt::Write, io};

use super::bad_output;
use crate::engine::cut;

const MAX_NAME: usize = 255;

/// Takes a field for each column off `line`, writes their folder to `folder`, and returns the rest.
pub fn split<'a>(line: &'a [u8], columns: &[String], separator: &[u8], folder: &mut String) -> io::Result<&'a [u8]> {
    folder.clear();
    let mut rest = line;
    for column in columns {
        let advice = || format!("it should start with {} and then a separator", columns.join(", "));
        let end = cut::find(separator, rest).ok_or_else(|| bad_output(line, advice()))?;
        let start = folder.len();
        folder.extend([column, "="]);
        escape(&rest[..end], folder);
        if folder.len() - start > MAX_NAME {
            return Err(bad_output(
                line,
                format!("its {column} makes a folder name of over {MAX_NAME} bytes; shorten it"),
            ));
        }
        folder.push('/');
        rest = &rest[end + separator.len()..];
    }
    Ok(rest)
}

fn escape(value: &[u8], name: &mut String) {
    if value.is_empty() {
        name.push_str("__HIVE_DEFAULT_PARTITION__");
    }
    for chunk in value.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\0'..='\x1F'
                | '\x7F'
                | '"'
                | '#'
                | '%'
                | '\''
                | '*'
                | '/'
                | ':'
                | '='
                | '?'
                | '\\'
                | '{'
                | '['
                | ']'
                | '^' => {
                    _ = write!(name, "%{:02X}", character as u8);
                }
                _ => name.push(character),
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(name, "%{byte:02X}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_leaves_its_folder() {
        let columns = ["a", "b", "c"].map(String::from);
        let mut folder = String::new();
        assert_eq!(split(b"../..\t\t\xFF\0 \xC3\xA9%:\tk\tv", &columns, b"\t", &mut folder).unwrap(), b"k\tv");
        assert_eq!(folder, "a=..%2F../b=__HIVE_DEFAULT_PARTITION__/c=%FF%00 é%25%3A/");
        assert!(split(b"1\t2\t3", &columns, b"\t", &mut folder).is_err());
        assert!(split(&[&[b'/'; 90][..], b"\t\t\t"].concat(), &columns, b"\t", &mut folder).is_err());
    }
}
