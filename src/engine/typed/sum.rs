//! The built-in `sum`, for typed pairs. It loses nothing before the end, so how the input was split cannot matter.

use std::io;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive, Zero};

use super::{
    TypedRecord,
    decimal::Decimal,
    key,
    value::{Extension, Token, Tokens, write_integer},
    value_of,
};
use crate::{
    engine::{Sink, Source, Step, builtin::parse_integer, excerpt},
    model::{Failure, Reason},
};

pub struct Sum {
    /// A combiner gives several values for a key, where one could not hold their exact sum.
    pub is_combiner: bool,
}

impl Step for Sum {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        // This holds the group's first key, and none of its values.
        let mut first = TypedRecord::default();
        let mut total = Total::default();
        while let Some(batch) = input.next()? {
            for record in batch.records {
                let value = value_of(record.key, record.value);
                if record.starts_group {
                    self.emit(&mut first, std::mem::take(&mut total), output)?;
                    record.key.clone_into(&mut first.key);
                    record.value[..record.value.len() - value.len()].clone_into(&mut first.payload);
                }
                total.add(Tokens::new(value).read()).map_err(|problem| refusal(record.key, problem))?;
            }
        }
        self.emit(&mut first, total, output)
    }
}

impl Sum {
    fn emit(&self, pair: &mut TypedRecord, total: Total, output: &mut dyn Sink) -> io::Result<()> {
        if pair.key.is_empty() {
            return Ok(());
        }
        let key_length = pair.payload.len();
        let mut emit = |write: &dyn Fn(&mut Vec<u8>)| {
            pair.payload.truncate(key_length);
            write(&mut pair.payload);
            output.push(&pair.key, &pair.payload)
        };
        let integer = || total.big_integer.clone() + total.integer;
        match (&total.floats, &total.decimal) {
            (None, None) => match i64::try_from(total.integer) {
                Ok(small) if total.big_integer.is_zero() => emit(&|out| Token::Integer(small).write(out)),
                _ => emit(&|out| write_integer(&integer(), out)),
            },
            (None, Some(decimal)) => {
                let text = decimal.clone().plus(Decimal { digits: integer(), scale: 0 }).to_text();
                emit(&|out| Token::Extension(Extension::Decimal, text.as_bytes()).write(out))
            }
            (Some(floats), _) if self.is_combiner => {
                floats.terms().try_for_each(|term| emit(&|out| Token::Float(term).write(out)))?;
                if integer().is_zero() { Ok(()) } else { emit(&|out| write_integer(&integer(), out)) }
            }
            (Some(floats), _) => match floats.clone().rounded_with(integer()) {
                Ok(sum) => emit(&|out| Token::Float(sum).write(out)),
                Err(problem) => Err(refusal(&pair.key, problem)),
            },
        }
    }
}

#[cold]
fn refusal(key: &[u8], problem: String) -> io::Error {
    let key = excerpt(key::describe(key).as_bytes());
    Failure::new(Reason::BadInput, format!("cannot sum the values of the key {key}: {problem}")).into()
}

#[derive(Default)]
struct Total {
    /// No key has enough values of 64 bits to overflow this.
    integer: i128,
    big_integer: BigInt,
    floats: Option<Floats>,
    decimal: Option<Decimal>,
}

impl Total {
    #[inline]
    fn add(&mut self, value: Token) -> Result<(), String> {
        match value {
            Token::Integer(number) => self.integer += i128::from(number),
            Token::Bool(is_true) => self.integer += i128::from(is_true),
            Token::BigInteger(bytes) => self.big_integer += BigInt::from_signed_bytes_le(bytes),
            Token::Float(number) if self.decimal.is_none() => self.floats.get_or_insert_default().add(number)?,
            Token::Extension(Extension::Decimal, text) if self.floats.is_none() => {
                let problem = || format!("the Decimal {} is not finite, or its exponent is too large", excerpt(text));
                let term = Decimal::parse(text).ok_or_else(problem)?;
                self.decimal = Some(self.decimal.take().unwrap_or_default().plus(term));
            }
            Token::Float(_) | Token::Extension(Extension::Decimal, _) => {
                return Err("it has both floats and Decimals; yield one of the two".into());
            }
            // This is how a command's or a built-in mapper's numbers come.
            Token::Text(text) => {
                let problem = || format!("the text {} is not a 64-bit integer; yield a number", excerpt(text));
                self.integer += i128::from(parse_integer(text).ok_or_else(problem)?);
            }
            other => return Err(format!("one is a {}; yield numbers, or use a Python reducer", other.type_name())),
        }
        Ok(())
    }
}

/// An exact sum of floats, by Shewchuk's method.
#[derive(Clone, Default)]
struct Floats {
    /// They have no binary place in common, and the smallest is first. So there are at most about 40.
    parts: Vec<f64>,
    /// The sum of the terms that are infinite or NaN, or else 0.
    not_finite: f64,
}

/// The rounded sum, and what the rounding lost.
fn add_exactly(a: f64, b: f64) -> (f64, f64) {
    let [larger, smaller] = if a.abs() < b.abs() { [b, a] } else { [a, b] };
    let sum = larger + smaller;
    (sum, smaller - (sum - larger))
}

impl Floats {
    fn add(&mut self, term: f64) -> Result<(), String> {
        if !term.is_finite() {
            self.not_finite += term;
            return Ok(());
        }
        let mut carried = term;
        self.parts.retain_mut(|part| {
            (carried, *part) = add_exactly(carried, *part);
            *part != 0.0
        });
        self.parts.push(carried);
        if carried.is_finite() { Ok(()) } else { Err(Self::too_large()) }
    }

    fn too_large() -> String {
        "their sum is too large for a float; yield integers or Decimals".into()
    }

    fn terms(&self) -> impl Iterator<Item = f64> {
        self.parts.iter().copied().chain(Some(self.not_finite).filter(|&sum| sum != 0.0))
    }

    /// The float that is nearest to the sum of these and `integer`.
    fn rounded_with(mut self, mut integer: BigInt) -> Result<f64, String> {
        while !integer.is_zero() {
            let nearest = integer.to_f64().unwrap_or(f64::INFINITY);
            integer -= BigInt::from_f64(nearest).ok_or_else(Self::too_large)?;
            self.add(nearest)?;
        }
        if self.not_finite != 0.0 {
            return Ok(self.not_finite);
        }
        let mut sum = 0.0;
        while let Some(part) = self.parts.pop() {
            let lost;
            (sum, lost) = add_exactly(sum, part);
            if lost != 0.0 {
                // If exactly half of the last place was lost, the smaller parts decide which way to round.
                let leans_further = self.parts.last().is_some_and(|next| (*next < 0.0) == (lost < 0.0));
                let further = sum + 2.0 * lost;
                return Ok(if leans_further && further - sum == 2.0 * lost { further } else { sum });
            }
        }
        Ok(sum)
    }
}
