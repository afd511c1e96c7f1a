//! Hadoop's glob syntax: `*`, `?`, `[a-c]`, `[^a-c]`, `{a,b}` and `\`. Nothing matches across a `/`.

use regex::Regex;

const MAX_ALTERNATIVES: usize = 10_000;
const SPECIAL: [char; 8] = ['*', '?', '[', ']', '{', '}', '\\', ','];

/// One name in a path.
#[derive(Debug)]
pub enum Component {
    Literal(String),
    Pattern(Regex),
}

/// `text` as a glob that matches only itself.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// The byte offset of each character that is not escaped.
fn unescaped(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut characters = text.char_indices();
    std::iter::from_fn(move || {
        loop {
            match characters.next()? {
                (_, '\\') => drop(characters.next()),
                plain => return Some(plain),
            }
        }
    })
}

/// Cuts at the commas that are outside braces.
pub fn split_commas(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, character) in unescaped(text) {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => parts.push(&text[std::mem::replace(&mut start, at + 1)..at]),
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// The paths that `glob` stands for once its braces are multiplied out.
pub fn parse(glob: &str) -> Result<Vec<Vec<Component>>, String> {
    let (mut paths, mut unexpanded) = (Vec::new(), vec![glob.to_owned()]);
    while let Some(text) = unexpanded.pop() {
        let Some((open, _)) = unescaped(&text).find(|&(_, character)| character == '{') else {
            paths.push(text.split('/').filter(|name| !name.is_empty()).map(component).collect::<Result<_, _>>()?);
            continue;
        };
        let mut depth = 0;
        let closing = unescaped(&text[open..]).find(|&(_, character)| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        });
        let close = open + closing.ok_or(r"a { is never closed; write \{ for the character itself")?.0;
        let choices = split_commas(&text[open + 1..close]).into_iter().rev();
        unexpanded.extend(choices.map(|choice| [&text[..open], choice, &text[close + 1..]].concat()));
        if paths.len() + unexpanded.len() > MAX_ALTERNATIVES {
            return Err(format!("its braces make more than {MAX_ALTERNATIVES} paths; use * or ? for some of them"));
        }
    }
    Ok(paths)
}

fn component(name: &str) -> Result<Component, String> {
    let (mut literal, mut pattern, mut wild) = (String::new(), String::from("(?s)^"), false);
    let quoted = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        wild |= matches!(character, '*' | '?' | '[');
        match character {
            '*' => pattern += ".*",
            '?' => pattern += ".",
            '[' => {
                pattern += if characters.next_if(|next| matches!(next, '^' | '!')).is_some() { "[^" } else { "[" };
                loop {
                    match characters.next().ok_or(r"a [ is never closed; write \[ for the character itself")? {
                        ']' => break,
                        '-' => pattern += "-",
                        '\\' => pattern += &quoted(characters.next().unwrap_or('\\')),
                        member => pattern += &quoted(member),
                    }
                }
                pattern += "]";
            }
            _ => {
                let plain = if character == '\\' { characters.next().unwrap_or('\\') } else { character };
                literal.push(plain);
                pattern += &quoted(plain);
            }
        }
    }
    if !wild {
        return Ok(Component::Literal(literal));
    }
    Regex::new(&(pattern + "$")).map(Component::Pattern).map_err(|_| format!("{name} has an empty or backward range"))
}

/// The folder, or object, that `components` name before their first pattern.
pub fn fixed_part(bucket: &super::Location, components: &[Component]) -> super::Location {
    let literals = components.iter().map_while(|component| match component {
        Component::Literal(name) => Some(name),
        Component::Pattern(_) => None,
    });
    literals.fold(bucket.with_key(""), |folder, name| folder.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(glob: &str, path: &str) -> bool {
        let names: Vec<_> = path.split('/').collect();
        let fits = |(component, name): (&Component, &&str)| match component {
            Component::Literal(literal) => literal == name,
            Component::Pattern(pattern) => pattern.is_match(name),
        };
        parse(glob).unwrap().iter().any(|path| path.len() == names.len() && path.iter().zip(&names).all(fits))
    }

    #[test]
    fn each_form_matches_what_it_does_in_hadoop() {
        for (glob, hit, miss) in [
            ("*.txt", "a.txt", "a/b.txt"),
            ("d?", "dé", "d10"),
            ("[a-c]x", "bx", "dx"),
            ("[!a-c]x", "dx", "bx"),
            ("{a,b/{c,d}}", "b/d", "b"),
            (r"a\*", "a*", "ab"),
            ("a+(b)", "a+(b)", "aab"),
        ] {
            assert!(matches(glob, hit) && !matches(glob, miss), "{glob}");
        }
        assert!(matches(&escape(r"x[1]{a,b}\*"), r"x[1]{a,b}\*"));
    }

    #[test]
    fn malformed_and_explosive_globs_are_refused() {
        for glob in ["a{b", "a[b", "[z-a]", &"{a,b}".repeat(40)] {
            assert!(parse(glob).is_err(), "{glob}");
        }
    }
}
