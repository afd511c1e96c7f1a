//! Options such as `-k2,2nr`, which pick byte ranges out of a key as Hadoop's key field classes do.

use std::ops::Range;

use super::cut::find;

/// One `-k` option. Fields and characters count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySpec {
    first_field: usize,
    first_char: usize,
    /// 0 means the end of the key.
    last_field: usize,
    /// 0 means the end of the field.
    last_char: usize,
    pub numeric: bool,
    /// Whether the flag was `g` and not `n`. Hadoop has no `g`, so its rules for numbers never apply to such a field.
    pub general: bool,
    pub reverse: bool,
}

impl KeySpec {
    pub fn first_field(&self) -> usize {
        self.first_field
    }

    /// The highest field that the option names.
    pub fn highest_field(&self) -> usize {
        self.first_field.max(self.last_field)
    }

    fn with_flags(self, flags: &str) -> Self {
        let numeric = flags.contains(['n', 'g']);
        Self { numeric, general: flags.contains('g'), reverse: flags.contains('r'), ..self }
    }
}

const FLAGS: [char; 3] = ['n', 'g', 'r'];
const WHOLE_KEY: KeySpec = KeySpec {
    first_field: 1,
    first_char: 1,
    last_field: 0,
    last_char: 0,
    numeric: false,
    general: false,
    reverse: false,
};

#[derive(Clone, Debug)]
pub struct KeyFields {
    separator: Vec<u8>,
    pub specs: Vec<KeySpec>,
    /// Whether fields, numbers and ties follow Hadoop's rules. Parsing sets this to true.
    pub keeps_hadoop_rules: bool,
}

impl KeyFields {
    pub fn parse(options: &str, separator: &str) -> Result<Self, String> {
        let mut specs = Vec::new();
        let mut global_flags = String::new();
        let mut words = options.split_whitespace();
        while let Some(word) = words.next() {
            let spec = match word {
                "-n" | "-g" | "-r" | "-nr" | "-gr" => {
                    global_flags.push_str(word);
                    continue;
                }
                "-k" => words.next().and_then(parse_spec),
                _ => word.strip_prefix("-k").and_then(parse_spec),
            };
            specs.push(spec.ok_or_else(|| format!("{word:?} is not a key option; write ones such as -k1,1 -k2,2nr"))?);
        }
        let global = WHOLE_KEY.with_flags(&global_flags);
        for spec in specs.iter_mut().filter(|spec| !spec.numeric && !spec.reverse) {
            *spec = KeySpec { numeric: global.numeric, general: global.general, reverse: global.reverse, ..*spec };
        }
        if specs.is_empty() {
            specs.push(global);
        }
        Ok(Self { separator: separator.into(), specs, keeps_hadoop_rules: true })
    }

    pub fn with_hadoop_rules(self, keeps_hadoop_rules: bool) -> Self {
        Self { keeps_hadoop_rules, ..self }
    }

    /// The bytes of `key` that `spec` picks, or `None` if they would start past its end.
    pub fn range(&self, key: &[u8], spec: &KeySpec) -> Option<Range<usize>> {
        let start = self.field(key, spec.first_field)?.start + spec.first_char - 1;
        let end = match self.field(key, spec.last_field) {
            Some(field) if spec.last_char == 0 => field.end,
            Some(field) => field.start + spec.last_char,
            None => key.len(),
        };
        (start < key.len()).then(|| start..end.clamp(start, key.len()))
    }

    /// Hadoop resumes its search one byte into a separator, yet counts all its bytes in the position. So fields after a
    /// separator of several bytes are shifted. Hadoop's rules copy that, so that keys reach the same parts.
    fn field(&self, key: &[u8], number: usize) -> Option<Range<usize>> {
        let step = if self.keeps_hadoop_rules { 1 } else { self.separator.len() };
        let mut searched = 0;
        for _ in 0..number.checked_sub(1)? {
            searched += find(&self.separator, &key[searched..])? + step;
        }
        let length = find(&self.separator, &key[searched..]).unwrap_or(key.len() - searched);
        let start = searched + (number - 1) * (self.separator.len() - step);
        Some(start..start + length)
    }
}

/// Parses `F[.C][ngr][,F[.C][ngr]]`.
fn parse_spec(text: &str) -> Option<KeySpec> {
    fn position(text: &str) -> Option<(usize, Option<usize>)> {
        let number = |digits: &str| digits.parse::<u32>().ok().map(|number| number as usize);
        match text.trim_end_matches(FLAGS).split_once('.') {
            Some((field, character)) => Some((number(field)?, Some(number(character)?))),
            None => Some((number(text.trim_end_matches(FLAGS))?, None)),
        }
    }
    let (first, last) = text.split_once(',').unwrap_or((text, "0"));
    let (first_field, first_char) = position(first)?;
    let (last_field, last_char) = position(last)?;
    let spec = KeySpec {
        first_field,
        first_char: first_char.unwrap_or(1),
        last_field,
        last_char: last_char.unwrap_or(0),
        ..WHOLE_KEY.with_flags(text)
    };
    (spec.first_field > 0 && spec.first_char > 0).then_some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(options: &str, key: &'static str) -> Option<&'static str> {
        let fields = KeyFields::parse(options, "\t").unwrap();
        fields.range(key.as_bytes(), &fields.specs[0]).map(|range| &key[range])
    }

    #[test]
    fn specs_pick_fields_and_characters() {
        assert_eq!(picked("-k2,2", "a\tbcd\te"), Some("bcd"));
        assert_eq!(picked("-k 2", "a\tbcd\te"), Some("bcd\te"));
        assert_eq!(picked("-k2.2,2.5", "a\tbcd\te"), Some("cd\te"));
        assert_eq!(picked("-k2,2", "a\t\tc"), Some(""));
        assert_eq!(picked("-k2,2", "a\t"), None);
        assert_eq!(picked("-k3,3", "a\tb"), None);
    }

    #[test]
    fn fields_after_a_long_separator_drift_only_under_hadoops_rules() {
        let key = "a::bcd::efg::h";
        for (keeps_hadoop_rules, third) in [(false, "efg"), (true, "fg::")] {
            let fields = KeyFields::parse("-k3,3", "::").unwrap().with_hadoop_rules(keeps_hadoop_rules);
            assert_eq!(&key[fields.range(key.as_bytes(), &fields.specs[0]).unwrap()], third);
        }
    }

    #[test]
    fn a_spec_with_its_own_flag_inherits_none() {
        let fields = KeyFields::parse("-k1,1 -k2r,2 -n", "\t").unwrap();
        let flags: Vec<_> = fields.specs.iter().map(|spec| (spec.numeric, spec.reverse)).collect();
        assert_eq!(flags, [(true, false), (false, true)]);
    }

    #[test]
    fn malformed_options_are_refused() {
        for options in ["-k0", "-k1.0", "-k", "-kx", "-rn", "-k1,2,3"] {
            assert!(KeyFields::parse(options, "\t").is_err(), "{options}");
        }
    }
}
