//! Turns the library's errors into failures that say what to do.

use std::{
    fmt::Display,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use parquet::errors::ParquetError;

use crate::{
    engine::{formats::bad_input, is_machines_fault},
    model::{Failure, Reason},
};

/// Turns a panic into an error too, because the library panics on some files that it cannot read.
pub fn guarded<T>(call: impl FnOnce() -> parquet::errors::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(explain),
        Err(_) => Err(unreadable("it has an unsupported type or is corrupt")),
    }
}

fn explain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(error) if is_machines_fault(&error) => *error,
            Ok(error) => unreadable(error),
            Err(error) => unreadable(error),
        },
        error => unreadable(error),
    }
}

/// Passes on a fault of the machine, and blames the file for anything else.
pub fn explain_in(column: &str, error: ParquetError) -> io::Error {
    match explain(error) {
        error if is_machines_fault(&error) => error,
        error => bad_input(format!("in the column {column}: {}", Failure::from(error).message)),
    }
}

pub fn unreadable(why: impl Display) -> io::Error {
    let why = why.to_string();
    let why = why.replace("Parquet argument error: ", "").replace("Parquet error: ", "");
    bad_input(format!("{why:.300}; write it again, or leave that column out of input.columns"))
}

#[cold]
pub fn row_too_large(row: u64, limit: usize) -> io::Error {
    let message = format!(
        "row {row} is larger than the limit of {limit} bytes; \
         leave its large columns out of input.columns, or raise input.maxRecordSize and the pods' memory"
    );
    Failure::new(Reason::RecordTooLarge, message).into()
}
