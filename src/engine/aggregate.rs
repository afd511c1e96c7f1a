//! Hadoop's `aggregate` package: a key `Function:id` names the function to fold its values with.

use std::{cmp::Ordering, collections::BTreeMap, io};

use memchr::{memchr, memrchr};

use super::{
    Sink, Workspace,
    builtin::{Sum, add_checked, bad_value, integer_value},
    collector::Collector,
    excerpt,
    order::{Groups, Order},
    partition::Layout,
    steps::{self, Reducer, Task, Values},
    sums::Sums,
};
use crate::model::{Failure, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    LongValueSum,
    LongValueMax,
    LongValueMin,
    DoubleValueSum,
    StringValueMax,
    StringValueMin,
    UniqValueCount,
    ValueHistogram,
}

const FUNCTIONS: [(&str, Function); 8] = [
    ("LongValueSum", Function::LongValueSum),
    ("LongValueMax", Function::LongValueMax),
    ("LongValueMin", Function::LongValueMin),
    ("DoubleValueSum", Function::DoubleValueSum),
    ("StringValueMax", Function::StringValueMax),
    ("StringValueMin", Function::StringValueMin),
    ("UniqValueCount", Function::UniqValueCount),
    ("ValueHistogram", Function::ValueHistogram),
];

#[derive(Clone)]
pub struct Aggregate {
    /// A combiner emits partial results under the whole key; a reducer emits final ones under the id.
    pub combining: bool,
    /// Whether a sum that outgrows 64 bits wraps round, as on Hadoop.
    pub wraps: bool,
    /// Where to sort the values of a key that has more distinct ones than fit in memory.
    pub workspace: Workspace,
}

impl Reducer for Aggregate {
    fn reduce(&mut self, key: &[u8], values: &mut Values, task: &mut Task) -> steps::Result {
        let mut fold = Fold::start(key, self)?;
        while let Some(value) = values.next_value()? {
            fold.add(value)?;
        }
        Ok(fold.emit(self.combining, task.sink)?)
    }
}

struct Fold<'a> {
    key: Vec<u8>,
    id_start: usize,
    function: Function,
    wraps: bool,
    state: State<'a>,
}

enum State<'a> {
    Integer(Option<i64>),
    Float(f64),
    Text(Option<Vec<u8>>),
    Items(Box<Tally<'a>>),
}

impl<'a> Fold<'a> {
    fn start(key: &[u8], Aggregate { workspace, wraps, .. }: &'a Aggregate) -> io::Result<Self> {
        use Function::*;
        let colon = memchr(b':', key);
        let named =
            |(name, _): &&(&str, Function)| colon.is_some_and(|at| key[..at].eq_ignore_ascii_case(name.as_bytes()));
        let Some(&(name, function)) = FUNCTIONS.iter().find(named) else {
            let names = FUNCTIONS.map(|(name, _)| name).join(", ");
            let message = format!("aggregate got the key {}; emit FUNCTION:ID, with one of {names}", excerpt(key));
            return Err(Failure::new(Reason::BadInput, message).into());
        };
        let state = match function {
            LongValueSum | LongValueMax | LongValueMin => State::Integer(None),
            DoubleValueSum => State::Float(0.0),
            StringValueMax | StringValueMin => State::Text(None),
            UniqValueCount | ValueHistogram => {
                State::Items(Box::new(Tally { sums: Sums::default(), overflow: None, workspace }))
            }
        };
        Ok(Self { key: key.to_vec(), id_start: name.len() + 1, function, wraps: *wraps, state })
    }

    fn add(&mut self, value: &[u8]) -> io::Result<()> {
        match &mut self.state {
            State::Integer(result) => {
                let number = integer_value(&self.key, value)?;
                *result = Some(match (*result, self.function) {
                    (None, _) => number,
                    (Some(most), Function::LongValueMax) => most.max(number),
                    (Some(least), Function::LongValueMin) => least.min(number),
                    (Some(sum), _) if self.wraps => sum.wrapping_add(number),
                    (Some(sum), _) => add_checked(&self.key, sum, number)?,
                });
            }
            State::Float(sum) => *sum += parse_double(value).ok_or_else(|| bad_value(&self.key, value, "a number"))?,
            State::Text(best) => {
                let wanted = if self.function == Function::StringValueMax { Ordering::Greater } else { Ordering::Less };
                if best.as_ref().is_none_or(|best| utf16_order(value, best) == wanted) {
                    value.clone_into(best.get_or_insert_default());
                }
            }
            State::Items(tally) => match memrchr(b'\t', value).filter(|_| self.function == Function::ValueHistogram) {
                Some(tab) => tally.add(&value[..tab], integer_value(&self.key, &value[tab + 1..])?)?,
                None => tally.add(value, 1)?,
            },
        }
        Ok(())
    }

    fn emit(self, combining: bool, output: &mut dyn Sink) -> io::Result<()> {
        let result = match self.state {
            State::Integer(result) => result.unwrap_or(0).to_string().into_bytes(),
            State::Float(sum) => format_double(sum).into_bytes(),
            State::Text(best) => best.unwrap_or_default(),
            State::Items(tally) if combining => {
                return tally.drain(|item, count| match self.function {
                    Function::UniqValueCount => output.push(&self.key, item),
                    _ => output.push(&self.key, &[item, b"\t", count.to_string().as_bytes()].concat()),
                });
            }
            State::Items(tally) => {
                let mut items_by_count = BTreeMap::new();
                tally.drain(|_, count| {
                    *items_by_count.entry(count).or_default() += 1;
                    Ok(())
                })?;
                match self.function {
                    Function::UniqValueCount => items_by_count.values().sum::<usize>().to_string().into_bytes(),
                    _ => histogram(&items_by_count, self.wraps).into_bytes(),
                }
            }
        };
        output.push(&self.key[if combining { 0 } else { self.id_start }..], &result)
    }
}

/// Counts by item, in memory while they fit and through a sort on disk beyond that.
struct Tally<'a> {
    sums: Sums,
    overflow: Option<Collector<'static>>,
    workspace: &'a Workspace,
}

impl Tally<'_> {
    fn add(&mut self, item: &[u8], count: i64) -> io::Result<()> {
        let half = self.workspace.memory / 2;
        self.sums.add(item, count)?;
        if self.sums.exceeds(half) {
            let overflow =
                self.overflow.get_or_insert_with(|| Collector::new(&Layout::SINGLE, self.workspace.with_memory(half)));
            self.sums.drain_into(overflow)?;
        }
        Ok(())
    }

    fn drain(mut self, each: impl FnMut(&[u8], i64) -> io::Result<()>) -> io::Result<()> {
        struct Each<F>(F);
        impl<F: FnMut(&[u8], i64) -> io::Result<()>> Sink for Each<F> {
            fn push(&mut self, item: &[u8], count: &[u8]) -> io::Result<()> {
                self.0(item, integer_value(item, count)?)
            }
        }
        let Some(mut overflow) = self.overflow else { return self.sums.drain(each) };
        self.sums.drain_into(&mut overflow)?;
        steps::run_reducer(Sum, &mut Groups::new(overflow.merge(0)?, &Order::Bytes), &mut Each(each), &())
    }
}

/// The number of items, then the least, median, greatest, mean and standard deviation of their counts.
fn histogram(items_by_count: &BTreeMap<i64, usize>, wraps: bool) -> String {
    let counts = || items_by_count.iter().flat_map(|(&count, &items)| std::iter::repeat_n(count, items));
    let items: usize = items_by_count.values().sum();
    let total: i128 = counts().map(i128::from).sum();
    let mean = if wraps { total as i64 as f64 } else { total as f64 } / items as f64;
    let deviation = (counts().map(|count| (count as f64 - mean).powi(2)).sum::<f64>() / items as f64).sqrt();
    let [least, median, greatest] = [0, items / 2, items - 1].map(|rank| counts().nth(rank).unwrap_or(0));
    format!("{items}\t{least}\t{median}\t{greatest}\t{}\t{}", format_double(mean), format_double(deviation))
}

/// Java's order of strings, in which U+E000 to U+FFFF come after the characters that take two code units.
fn utf16_order(a: &[u8], b: &[u8]) -> Ordering {
    let rank = |&byte: &u8| u16::from(byte) + if matches!(byte, 0xEE | 0xEF) { 0x100 } else { 0 };
    a.iter().map(rank).cmp(b.iter().map(rank))
}

fn parse_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    text.parse().or_else(|_| text.trim_end_matches(['d', 'D', 'f', 'F']).parse()).ok()
}

/// Formats a number as Java's `Double.toString` does.
fn format_double(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    if number == 0.0 || number.is_nan() || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_in_java() {
        let printed = [3.0, 1e7, 1e-4, 0.001, -1234567.5, 1.25e-10, f64::NAN].map(format_double);
        assert_eq!(printed, ["3.0", "1.0E7", "1.0E-4", "0.001", "-1234567.5", "1.25E-10", "NaN"]);
    }

    #[test]
    fn strings_compare_by_utf16_code_unit() {
        assert_eq!(utf16_order("\u{FF21}".as_bytes(), "\u{1F600}".as_bytes()), Ordering::Greater);
        assert_eq!(utf16_order("z".as_bytes(), "é".as_bytes()), Ordering::Less);
    }
}
