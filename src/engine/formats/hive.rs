//! Hive's folders for partitions: `dt=2026-01-31/country=FR`.

use std::{fmt::Write, io};

use arrow_schema::Fields;
use percent_encoding::percent_decode_str;

use super::{bad_output, cells::respelt};
use crate::{
    engine::{
        cut, excerpt,
        table::{
            builder::Misfit,
            json_members::{Malformed, Members, unquoted},
        },
    },
    model::{NULL_PARTITION, partition_column},
};

const MAX_NAME: usize = 255;

/// A column's name and the text of its value, which is `None` for null.
pub type FolderColumn = (String, Option<Vec<u8>>);

/// What the folders in a file's URL say. Of two with one name, the inner counts.
pub fn columns_in(url: &str) -> Vec<FolderColumn> {
    let mut columns: Vec<FolderColumn> = Vec::new();
    for folder in url.rsplit_once('/').map_or("", |(folders, _)| folders).split('/') {
        let Some(written) = partition_column(folder) else { continue };
        let value = Some(&folder[written.len() + 1..]).filter(|value| *value != NULL_PARTITION);
        let name = percent_decode_str(written).decode_utf8_lossy().into_owned();
        columns.retain(|(other, _)| *other != name);
        columns.push((name, value.map(|value| percent_decode_str(value).collect())));
    }
    columns
}

/// Appends the folder for one column's value, and a slash. An empty value stands for null.
pub fn push_folder(folder: &mut String, column: &str, value: &[u8]) -> Result<(), String> {
    let start = folder.len();
    folder.extend([column, "="]);
    escape(value, folder);
    if folder.len() - start > MAX_NAME {
        return Err(format!("its {column} makes a folder name of over {MAX_NAME} bytes; shorten it"));
    }
    folder.push('/');
    Ok(())
}

/// Folders such as `dt=1/hour=02/`, with the value of each of `columns` spelt as it is for a table's rows.
pub fn respelt_folders(folders: &str, columns: &Fields) -> Result<String, String> {
    let mut spelt = String::new();
    for (name, value) in columns_in(folders) {
        let value = match (columns.find(&name), value) {
            (Some((_, field)), Some(text)) => {
                respelt(field, &text).ok_or_else(|| Misfit::of(field, excerpt(&text)).to_string())?
            }
            (_, value) => value.unwrap_or_default(),
        };
        push_folder(&mut spelt, &name, &value)?;
    }
    Ok(spelt)
}

/// Takes a field for each column off `line`, writes their folder to `folder`, and returns the rest.
pub fn split<'a>(line: &'a [u8], columns: &[String], separator: &[u8], folder: &mut String) -> io::Result<&'a [u8]> {
    folder.clear();
    let mut rest = line;
    for column in columns {
        let advice = || format!("it should start with {} and then a separator", columns.join(", "));
        let end = cut::find(separator, rest).ok_or_else(|| bad_output(line, advice()))?;
        push_folder(folder, column, &rest[..end]).map_err(|problem| bad_output(line, problem))?;
        rest = &rest[end + separator.len()..];
    }
    Ok(rest)
}

/// As [`split`], for a line that is a JSON object with a field for each column. What is left goes to `rest`.
pub fn split_object(line: &[u8], columns: &[String], folder: &mut String, rest: &mut Vec<u8>) -> io::Result<()> {
    let mut values = vec![None; columns.len()];
    let mut take_apart = || {
        let mut members = Members::of_object(line)?;
        while let Some([name, value]) = members.next_member()? {
            let text = unquoted(name)?;
            match columns.iter().position(|column| column.as_bytes() == &*text) {
                Some(place) if value[0] == b'"' => values[place] = Some(unquoted(value)?),
                Some(place) => values[place] = Some(if value == b"null" { &[] } else { value }.into()),
                None => [if rest.is_empty() { b"{" } else { b"," }, name, b":", value]
                    .iter()
                    .for_each(|piece| rest.extend_from_slice(piece)),
            }
        }
        Ok(())
    };
    take_apart().map_err(|Malformed| bad_output(line, "it is not a JSON object"))?;
    rest.extend_from_slice(if rest.is_empty() { b"{}" } else { b"}" });
    folder.clear();
    for (column, value) in columns.iter().zip(values) {
        let lacking = || format!("it has no field {column}, and does not start with that and a separator");
        value
            .ok_or_else(lacking)
            .and_then(|it| push_folder(folder, column, &it))
            .map_err(|why| bad_output(line, why))?;
    }
    Ok(())
}

fn escape(value: &[u8], name: &mut String) {
    if value.is_empty() {
        name.push_str(NULL_PARTITION);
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
