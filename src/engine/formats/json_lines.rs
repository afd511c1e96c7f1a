//! JSON Lines: lines that are checked to be JSON, of which blank ones are dropped.

use std::io;

use serde_json::value::RawValue;

use super::{File, Open, Position, Rows};
use crate::{
    engine::{
        input::{InputRules, PieceReader},
        splits::Piece,
    },
    model::Reason,
};

pub struct JsonLines<'a, O> {
    file: File<O>,
    lines: PieceReader<'a>,
}

impl<'a, O: Open<'a>> JsonLines<'a, O> {
    pub fn open(file: File<O>, piece: &Piece, rules: &InputRules) -> io::Result<Self> {
        Ok(Self { lines: PieceReader::open(piece, file.is_compressed, rules, &file.open)?, file })
    }
}

pub fn check(line: &[u8]) -> Result<(), String> {
    serde_json::from_slice::<&RawValue>(line).map(drop).map_err(|error| error.to_string().replace(" line 1 ", " "))
}

impl<'a, O: Open<'a>> Rows for JsonLines<'a, O> {
    fn position(&self) -> Position {
        Position::Offset(self.lines.offset())
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        while self.lines.advance()? {
            let line = self.lines.line().trim_ascii();
            if line.is_empty() {
                continue;
            }
            if let Err(why) = check(line) {
                let problem = format!("is not JSON ({why}); each line must be one whole value, in UTF-8");
                return Err(self.file.blame(self.lines.offset(), Reason::BadInput, &problem));
            }
            json.extend_from_slice(line);
            return Ok(true);
        }
        Ok(false)
    }
}
