//! CSV. Only a reader that starts at a row can tell a quoted newline from the end of one, so pieces start at rows.

use std::{
    collections::BTreeSet,
    io::{self, Read},
    ops::Range,
};

use super::{
    File, Open, Position, Rows,
    csv_rows::{Found, MAX_COLUMNS, RowReader},
    push_json,
};
use crate::{
    engine::{
        excerpt,
        input::{self, BYTE_ORDER_MARK, InputRules},
        splits::Piece,
    },
    model::Reason,
};

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// `None` if the job names no delimiter.
    pub delimiter: Option<u8>,
    pub has_header: bool,
    /// Whether the job says how many lines are above the header.
    pub is_header_placed: bool,
}

pub struct Csv<'a, O> {
    file: File<O>,
    reader: RowReader<'a>,
    /// The offset at which the reader began, and the offset of the current row.
    began: u64,
    offset: u64,
    max_length: usize,
    /// For each column, its name as JSON with a colon, or nothing without a header.
    labels: Vec<Vec<u8>>,
    dialect: Dialect,
}

impl<'a, O: Open<'a>> Csv<'a, O> {
    pub fn open(file: File<O>, piece: &Piece, rules: &InputRules, dialect: Dialect) -> io::Result<Self> {
        let first = input::end_of_header(rules, &file.open)?;
        let end = if file.is_compressed { u64::MAX } else { piece.start + piece.length };
        // A piece in the middle of the file reads only the first row here, to learn the columns.
        let content =
            Box::new(file.content(first..if piece.head { end } else { first })?.take(end.saturating_sub(first)));
        let max_length = rules.lines.max_length;
        let reader = RowReader::new(content, dialect.delimiter.unwrap_or(b','), max_length);
        let mut csv = Self { file, reader, began: first, offset: first, max_length, labels: Vec::new(), dialect };
        if csv.read()? {
            csv.labels = csv.labels().map_err(|problem| csv.blame(&problem))?;
            if !piece.head || !dialect.has_header {
                csv.restart(if piece.head { first } else { piece.start }..end)?;
            }
        }
        Ok(csv)
    }

    fn restart(&mut self, range: Range<u64>) -> io::Result<()> {
        let content = self.file.content(range.clone())?.take(range.end - range.start);
        self.reader = RowReader::new(Box::new(content), self.dialect.delimiter.unwrap_or(b','), self.max_length);
        self.began = range.start;
        Ok(())
    }

    fn blame(&self, problem: &str) -> io::Error {
        self.file.blame(self.offset, Reason::BadInput, problem)
    }

    fn read(&mut self) -> io::Result<bool> {
        self.offset = self.began + self.reader.position;
        match self.reader.advance()? {
            Found::Row => Ok(true),
            Found::End => Ok(false),
            Found::TooLong => {
                let problem =
                    "starts a row that is over input.maxRecordSize; look for an unclosed quote, or raise that";
                Err(self.file.blame(self.offset, Reason::RecordTooLarge, problem))
            }
            Found::TooManyColumns => {
                let problem = format!("has over {MAX_COLUMNS} columns; check input.csv.delimiter, or read it as Text");
                Err(self.file.blame(self.offset, Reason::RecordTooLarge, &problem))
            }
            Found::UnclosedQuote => {
                Err(self.blame("opens a quote that is never closed; close it, and double any quote inside a field"))
            }
        }
    }

    fn labels(&self) -> Result<Vec<Vec<u8>>, String> {
        let names = self.fields().collect::<Result<Vec<_>, _>>()?;
        if let ([only], None) = (&names[..], self.dialect.delimiter)
            && let Some(other) = only.chars().find(|c| ";\t|".contains(*c))
        {
            return Err(format!("has {other:?} and no comma; set input.csv.delimiter"));
        }
        if !self.dialect.has_header {
            return Ok(vec![Vec::new(); names.len()]);
        }
        // A spreadsheet pads a title to the width of the table.
        if !self.dialect.is_header_placed && names.len() > 2 && names[1..].iter().all(|name| name.is_empty()) {
            return Err("looks like a title; set input.skipHeaderLines, to 0 if it is the header".into());
        }
        let mut seen = BTreeSet::new();
        let label = |(index, name): (usize, &&str)| {
            let name = if name.is_empty() { format!("_c{index}") } else { name.to_string() };
            let label = format!("{}:", serde_json::Value::from(&*name)).into_bytes();
            let twice = || {
                format!(
                    "names the column {} twice; rename one, or set input.csv.header to false",
                    excerpt(name.as_bytes())
                )
            };
            seen.insert(label.clone()).then_some(label).ok_or_else(twice)
        };
        names.iter().enumerate().map(label).collect()
    }

    fn fields(&self) -> impl Iterator<Item = Result<&str, String>> {
        let not_text = || "is not UTF-8; save the file as CSV UTF-8".to_owned();
        self.reader
            .fields()
            .map(move |field| str::from_utf8(field).ok().filter(|text| !text.contains('\0')).ok_or_else(not_text))
    }

    /// Reads to the end, and returns offsets of rows that are about `distance` apart.
    pub fn cuts(mut self, distance: u64) -> io::Result<Vec<u64>> {
        let mut cuts: Vec<u64> = Vec::new();
        // The first row may have been read only to count its fields.
        self.read()?;
        while self.read()? {
            let is_far_enough =
                self.offset >= cuts.last().unwrap_or(&0) + distance && self.offset + distance / 10 < self.file.size;
            // A reader drops a byte order mark at its start, so no piece may start on a row that begins with one.
            if is_far_enough && !self.reader.row().starts_with(BYTE_ORDER_MARK) {
                cuts.push(self.offset);
            }
        }
        Ok(cuts)
    }
}

impl<'a, O: Open<'a>> Rows for Csv<'a, O> {
    fn position(&self) -> Position {
        Position::Offset(self.offset)
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            if !self.read()? {
                return Ok(false);
            }
            let is_blank_line =
                self.labels.len() > 1 && self.reader.columns == 1 && self.reader.row().trim_ascii().is_empty();
            if !is_blank_line {
                break;
            }
        }
        let found = self.reader.columns;
        let wanted = self.labels.len();
        if found != wanted {
            let advice = "mend it or, if a title is above the header, set input.skipHeaderLines";
            return Err(self.blame(&format!("has {found} fields, and the first row has {wanted}; {advice}")));
        }
        let [open, close] = if self.dialect.has_header { *b"{}" } else { *b"[]" };
        for (index, (label, field)) in self.labels.iter().zip(self.fields()).enumerate() {
            json.push(if index == 0 { open } else { b',' });
            json.extend_from_slice(label);
            push_json(json, field.map_err(|problem| self.blame(&problem))?);
        }
        json.push(close);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{
        input::{Bytestream, InputKey},
        lines::LineRules,
        splits::{InputFile, cut_at},
    };

    /// The rows of `bytes`, read in pieces of about `distance`.
    fn rows(bytes: &[u8], skip_lines: usize, has_header: bool, distance: u64) -> io::Result<Vec<String>> {
        let size = bytes.len() as u64;
        let dialect = Dialect { delimiter: None, has_header, is_header_placed: false };
        let open = |range: Range<u64>| Ok(Box::new(&bytes[range.start as usize..]) as Bytestream);
        let rules =
            InputRules { lines: LineRules::newlines(100), key: InputKey::None, marks_empty_value: false, skip_lines };
        let csv = |piece: &Piece| Csv::open(File { size, is_compressed: false, open }, piece, &rules, dialect);
        let cuts = csv(&Piece { file: 0, start: 0, length: size, head: true })?.cuts(distance)?;
        let mut rows = Vec::new();
        for piece in cut_at(&InputFile { size, ..InputFile::default() }, 0, cuts) {
            let mut csv = csv(&piece)?;
            let mut json = Vec::new();
            while csv.next_row(&mut json)? {
                rows.push(String::from_utf8(std::mem::take(&mut json)).unwrap());
            }
        }
        Ok(rows)
    }

    #[test]
    fn any_table_reads_back_whole_however_it_is_saved_and_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = Vec::from_iter("a,\"\n\r é\u{feff}".chars());
        for _ in 0..2000 {
            let mut field =
                || String::from_iter((0..random.usize(..4)).map(|_| alphabet[random.usize(..alphabet.len())]));
            let table: Vec<_> =
                std::iter::once(["x".into(), "y".into()]).chain((0..6).map(|_| [field(), field()])).collect();
            let end = ["\n", "\r\n", "\r"][random.usize(..3)];
            let skip = random.usize(..3);
            let has_header = random.bool();
            let quote = |text: &String| {
                if text.contains([',', '"', '\n', '\r']) {
                    format!("\"{}\"", text.replace('"', "\"\""))
                } else {
                    text.clone()
                }
            };
            let lines = vec!["a \"title".into(); skip]
                .into_iter()
                .chain(table.iter().map(|row| row.each_ref().map(quote).join(",")));
            let text =
                [["", "\u{feff}"][random.usize(..2)], &Vec::from_iter(lines).join(end), &end.repeat(random.usize(..3))]
                    .concat();
            let json = |[x, y]: &[String; 2]| {
                if has_header { serde_json::json!({"x": x, "y": y}) } else { serde_json::json!([x, y]) }
            };
            let expected: Vec<_> = table[has_header.into()..].iter().map(|row| json(row).to_string()).collect();
            assert_eq!(rows(text.as_bytes(), skip, has_header, random.u64(1..40)).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let endless = [&b"a,b\n1,\""[..], &[b'x'; 300_000]].concat();
        let commas = [b','; 2 * MAX_COLUMNS];
        let commas_later = [&b"a,b\n"[..], &commas].concat();
        for (bytes, words) in [
            (&b"a,b\r\n\"1\r\n\",2\r\n\r\n3\r\n"[..], "line 5 has 1 fields"),
            (b"a,b\n1,2\n3,\"4\n5,6\n", "line 3 opens a quote"),
            (b"a,b\ncaf\xE9,2\n", "line 2 is not UTF-8"),
            (b"a\0,\0b\0\n\0", "line 1 is not UTF-8"),
            (b"a;b\n1,5;2\n", "set input.csv.delimiter"),
            (b"a,a\n1,2\n", "twice"),
            (b"Sales,,\na,b,c\n", "line 1 looks like a title"),
            (&endless, "line 2 starts a row that is over"),
            (&commas, "line 1 has over 250000 columns"),
            (&commas_later, "line 2 has over 250000 columns"),
        ] {
            let error = rows(bytes, 0, true, 1).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        assert_eq!(rows(b",a,\n  \n1,2,3", 0, true, 1).unwrap(), [r#"{"_c0":"1","a":"2","_c2":"3"}"#]);
        assert!([&b""[..], b"a,b\n"].iter().all(|bytes| rows(bytes, 0, true, 1).unwrap().is_empty()));
    }
}
