//! Finds where a JSON value ends, and checks it on the way.
//!
//! Unlike serde_json, it takes `NaN`, `Infinity` and `-Infinity`, which Python writes and reads.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// More bytes may make it a value.
    Unfinished,
    /// What is wrong, and at which byte.
    Invalid(&'static str, usize),
}

/// The length of the value that `bytes` starts with. A number that ends with `bytes` may go on in the file.
pub fn value_length(bytes: &[u8]) -> Result<usize, Flaw> {
    let mut scanner = Scanner { bytes, at: 0 };
    scanner.value()?;
    match str::from_utf8(&bytes[..scanner.at]) {
        Ok(text) => Ok(text.len()),
        Err(error) => Err(Flaw::Invalid("text that is not UTF-8", error.valid_up_to())),
    }
}

/// Only objects and arrays may share a line. Otherwise a line such as `2026-11-30` would pass for three numbers.
pub fn may_be_joined(first_byte: u8) -> bool {
    matches!(first_byte, b'{' | b'[')
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn value(&mut self) -> Result<(), Flaw> {
        // The brackets that are yet to come. There is no recursion, so depth costs no stack.
        let mut closers = Vec::new();
        loop {
            match self.next_token()? {
                opener @ (b'{' | b'[') => {
                    let closer = if opener == b'{' { b'}' } else { b']' };
                    self.at += 1;
                    if self.next_token()? != closer {
                        closers.push(closer);
                        self.name_if_before(closer)?;
                        continue;
                    }
                    self.at += 1;
                }
                b'"' => self.string()?,
                b'-' if self.bytes.get(self.at + 1) == Some(&b'I') => self.word(b"-Infinity")?,
                b'-' | b'0'..=b'9' => self.number()?,
                b't' => self.word(b"true")?,
                b'f' => self.word(b"false")?,
                b'n' => self.word(b"null")?,
                b'N' => self.word(b"NaN")?,
                b'I' => self.word(b"Infinity")?,
                _ => return Err(self.invalid("expected a value")),
            }
            loop {
                let Some(&closer) = closers.last() else { return Ok(()) };
                if self.next_token()? != closer {
                    self.expect(b',', "expected a comma or a closing bracket")?;
                    self.name_if_before(closer)?;
                    break;
                }
                self.at += 1;
                closers.pop();
            }
        }
    }

    /// Passes over a name and its colon, if the next value is in an object.
    fn name_if_before(&mut self, closer: u8) -> Result<(), Flaw> {
        if closer != b'}' {
            return Ok(());
        }
        if self.next_token()? != b'"' {
            return Err(self.invalid("expected a name in double quotes"));
        }
        self.string()?;
        self.expect(b':', "expected a colon")
    }

    fn string(&mut self) -> Result<(), Flaw> {
        self.at += 1;
        loop {
            self.skip_while(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
            match self.peek()? {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err(self.invalid("a newline or control character in a string")),
            }
        }
        self.at += 1;
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Flaw> {
        self.at += 1;
        let digits = match self.peek()? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => 0,
            b'u' => 4,
            _ => return Err(self.invalid("an unknown escape")),
        };
        for _ in 0..digits {
            self.at += 1;
            if !self.peek()?.is_ascii_hexdigit() {
                return Err(self.invalid("an unknown escape"));
            }
        }
        self.at += 1;
        Ok(())
    }

    fn number(&mut self) -> Result<(), Flaw> {
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.digits()?;
        }
        if self.skip_one_of(b".") {
            self.digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Flaw> {
        if !self.peek()?.is_ascii_digit() {
            return Err(self.invalid("expected a digit"));
        }
        self.skip_while(|byte| byte.is_ascii_digit());
        Ok(())
    }

    fn word(&mut self, word: &[u8]) -> Result<(), Flaw> {
        let rest = &self.bytes[self.at..];
        if !rest.starts_with(word) {
            return Err(if word.starts_with(rest) { Flaw::Unfinished } else { self.invalid("expected a value") });
        }
        self.at += word.len();
        Ok(())
    }

    fn expect(&mut self, wanted: u8, otherwise: &'static str) -> Result<(), Flaw> {
        if self.next_token()? != wanted {
            return Err(self.invalid(otherwise));
        }
        self.at += 1;
        Ok(())
    }

    /// Passes over white space, and returns the byte after it.
    fn next_token(&mut self) -> Result<u8, Flaw> {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.peek()
    }

    fn peek(&self) -> Result<u8, Flaw> {
        self.bytes.get(self.at).copied().ok_or(Flaw::Unfinished)
    }

    fn skip_one_of(&mut self, choices: &[u8]) -> bool {
        let is_there = self.peek().is_ok_and(|byte| choices.contains(&byte));
        self.at += usize::from(is_there);
        is_there
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        self.at += self.bytes[self.at..].iter().take_while(|&&byte| is_skipped(byte)).count();
    }

    fn invalid(&self, why: &'static str) -> Flaw {
        Flaw::Invalid(why, self.at)
    }
}
