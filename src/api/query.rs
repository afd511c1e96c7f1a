//! Turns the placeholders in a query into parameters for DuckDB to bind.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::placeholders;

#[derive(Clone, Debug, PartialEq)]
pub struct BoundQuery {
    /// With `$kmr_1` for the first value, and so on.
    pub sql: String,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Quoted,
    Comment,
}

/// `values` has the value of each placeholder that names a parameter, by its text.
pub fn bind(sql: &str, values: &BTreeMap<String, String>) -> Result<BoundQuery, String> {
    let mut bound = Vec::new();
    let mut spans = if sql.contains("$(") { quotes_and_comments(sql) } else { Vec::new() }.into_iter().peekable();
    let sql = placeholders::replace(sql, |placeholder| {
        let text = placeholder.text;
        while spans.next_if(|(span, _)| span.end <= placeholder.range.start).is_some() {}
        let around = spans.peek().filter(|(span, _)| span.start < placeholder.range.start).map(|(_, kind)| *kind);
        match (around, values.get(text)) {
            (Some(Kind::Quoted), Some(_)) => Err(format!(
                "{text} is inside quotes, where it would stay as it is; it is bound as a value, so remove the quotes, \
                 and join it to other text with ||"
            )),
            (Some(_), _) => Ok(None),
            (None, None) => Err(format!("{text} names no parameter of the job; add it to parameters")),
            (None, Some(value)) => {
                bound.push(value.clone());
                // The brackets keep it apart from any name that touches it.
                Ok(Some(format!("($kmr_{})", bound.len())))
            }
        }
    })?;
    Ok(BoundQuery { sql, values: bound })
}

/// In order. One that is never closed runs to the end, and DuckDB says what is wrong.
fn quotes_and_comments(sql: &str) -> Vec<(Range<usize>, Kind)> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let whole = r#"(?-u:\b)[eE]'(?:[^'\\]|\\.|'')*'?|'[^']*'?|"[^"]*"?|--[^\n]*"#;
        Regex::new(&format!(r"(?s){whole}|/\*|\$(?:[A-Za-z_][A-Za-z_0-9]*)?\$")).expect("the pattern is valid")
    });
    let mut spans = Vec::new();
    let mut at = 0;
    while let Some(found) = START.find_at(sql, at) {
        let rest = &sql[found.end()..];
        let more = match found.as_str() {
            "/*" => length_of_comment(rest),
            tag if tag.starts_with('$') => rest.find(tag).map_or(rest.len(), |end| end + tag.len()),
            _ => 0,
        };
        at = found.end() + more;
        spans.push((
            found.start()..at,
            if found.as_str().starts_with(['-', '/']) { Kind::Comment } else { Kind::Quoted },
        ));
    }
    spans
}

/// Comments nest. `rest` is what follows the start of one.
fn length_of_comment(rest: &str) -> usize {
    let mut depth = 1;
    let mut at = 0;
    while depth > 0 && at < rest.len() {
        let step = match &rest.as_bytes()[at..] {
            [b'/', b'*', ..] => 1,
            [b'*', b'/', ..] => -1,
            _ => 0,
        };
        depth += step;
        at += if step == 0 { 1 } else { 2 };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(sql: &str) -> Result<BoundQuery, String> {
        bind(sql, &BTreeMap::from([("$(day)".into(), "'; drop".into()), ("$(day-1d)".into(), "2".into())]))
    }

    #[test]
    fn a_value_is_bound_wherever_it_is_outside_quotes_and_comments() {
        let query =
            bound("select 'it''s', $(day) /* ' /* $(day) */ $(x) */, e'\\'', '$(other)' -- $(day)'\n, $(day-1d)");
        let sql = "select 'it''s', ($kmr_1) /* ' /* $(day) */ $(x) */, e'\\'', '$(other)' -- $(day)'\n, ($kmr_2)";
        assert_eq!(query.unwrap(), BoundQuery { sql: sql.into(), values: vec!["'; drop".into(), "2".into()] });
    }

    #[test]
    fn a_parameter_in_quotes_or_an_unknown_one_is_refused() {
        for quoted in
            ["'$(day)'", "\"a$(day)\"", "$$ $(day) $$", "$t$ $$ $(day) $t$", "E'\\'$(day)'", "date'\\' '$(day)'"]
        {
            assert!(bound(quoted).unwrap_err().starts_with("$(day) is inside quotes"), "{quoted}");
        }
        assert!(bound("select $(dya)").unwrap_err().contains("names no parameter"));
    }
}
