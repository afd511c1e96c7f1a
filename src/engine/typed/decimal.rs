//! Python's decimals, with all their digits.

use num_bigint::{BigInt, Sign};

/// Adding decimals takes as many digits as their exponents are apart.
const MAX_DECIMAL_EXPONENT: u32 = 1000;

/// `digits` divided by ten to the `scale`.
#[derive(Clone, Default)]
pub struct Decimal {
    pub digits: BigInt,
    pub scale: u32,
}

fn shifted(digits: BigInt, places: u32) -> BigInt {
    if places == 0 { digits } else { digits * BigInt::from(10).pow(places) }
}

impl Decimal {
    /// `None` if it is not finite, or its exponent is too large.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (number, exponent) = text.split_once(['E', 'e']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}").parse().ok()?;
        let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
        let places = Some(scale.unsigned_abs()).filter(|&places| places <= MAX_DECIMAL_EXPONENT)?;
        Some(if scale < 0 {
            Self { digits: shifted(digits, places), scale: 0 }
        } else {
            Self { digits, scale: places }
        })
    }

    pub fn plus(self, other: Self) -> Self {
        let scale = self.scale.max(other.scale);
        Self { digits: shifted(self.digits, scale - self.scale) + shifted(other.digits, scale - other.scale), scale }
    }

    /// As Python prints it.
    pub fn to_text(&self) -> String {
        const MOST_LEADING_ZEROS: usize = 5;
        let length = self.digits.magnitude().to_string().len();
        if self.scale as usize <= length + MOST_LEADING_ZEROS {
            return self.without_exponent();
        }
        let places = length as u32 - 1;
        format!("{}E-{}", Self { digits: self.digits.clone(), scale: places }.without_exponent(), self.scale - places)
    }

    pub fn without_exponent(&self) -> String {
        let sign = if self.digits.sign() == Sign::Minus { "-" } else { "" };
        let scale = self.scale as usize;
        let padded = format!("{:0>width$}", self.digits.magnitude().to_string(), width = scale + 1);
        match padded.split_at(padded.len() - scale) {
            (whole, "") => format!("{sign}{whole}"),
            (whole, fraction) => format!("{sign}{whole}.{fraction}"),
        }
    }
}
