//! A task's share of the job's output: one part, or one in each partition that it has lines for.

use std::{collections::HashSet, io};

use super::{attempt::Attempt, part::Part, rules};
use crate::{
    engine::{
        Sink, Source,
        collector::Collector,
        cut::rest_of_line,
        formats::hive,
        order::{Groups, Order},
        partition::Layout,
    },
    model::{Failure, PendingFile},
};

pub struct Output<'a> {
    attempt: &'a Attempt<'a>,
    separator: &'a [u8],
    keeps_hadoop_rules: bool,
    parts: Parts<'a>,
    pub records: u64,
}

enum Parts<'a> {
    One(Part<'a>),
    Partitioned(Box<Partitions>),
}

/// Sorts lines by folder, so that only one part is open at a time however many there are.
struct Partitions {
    by_folder: Collector<'static>,
    folders: HashSet<String>,
    line: Vec<u8>,
    folder: String,
}

impl<'a> Output<'a> {
    pub fn new(attempt: &'a Attempt, memory: usize) -> io::Result<Self> {
        let parts = match attempt.spec.output.partition_by.is_empty() {
            true => Parts::One(Part::new(attempt, "")?),
            false => Parts::Partitioned(Box::new(Partitions {
                by_folder: Collector::new(&Layout::SINGLE, attempt.workspace.with_memory(memory)),
                folders: HashSet::new(),
                line: Vec::new(),
                folder: String::new(),
            })),
        };
        let separator = rules::output_separator(attempt.spec).as_bytes();
        Ok(Self { attempt, separator, keeps_hadoop_rules: attempt.spec.keeps_hadoop_rules(), parts, records: 0 })
    }

    pub fn finish(self) -> io::Result<Vec<PendingFile>> {
        match self.parts {
            Parts::One(_) if self.records == 0 && self.attempt.spec.output.lazy == Some(true) => Ok(Vec::new()),
            Parts::One(part) => Ok(vec![part.finish()?]),
            Parts::Partitioned(partitions) => partitions.write(self.attempt),
        }
    }
}

impl Sink for Output<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.records += 1;
        // A partition's fields are cut from the line, so under no rules may it gain a separator.
        let always_separates = self.keeps_hadoop_rules && matches!(self.parts, Parts::One(_));
        let [separator, value] = rest_of_line(self.separator, value, always_separates);
        match &mut self.parts {
            Parts::One(part) => part.push([key, separator, value]),
            Parts::Partitioned(partitions) => partitions.push(self.attempt, [key, separator, value]),
        }
    }
}

impl Partitions {
    fn push(&mut self, attempt: &Attempt, pieces: [&[u8]; 3]) -> io::Result<()> {
        let spec = &attempt.spec.output;
        self.line.clear();
        pieces.iter().for_each(|piece| self.line.extend_from_slice(piece));
        let separator = spec.separator.as_deref().unwrap_or("\t").as_bytes();
        let rest = hive::split(&self.line, &spec.partition_by, separator, &mut self.folder)?;
        if !self.folders.contains(&self.folder)
            && self.folders.insert(self.folder.clone())
            && self.folders.len() > spec.max_partitions()
        {
            return Err(Failure::too_many_partitions(spec.max_partitions()).into());
        }
        self.by_folder.push(self.folder.as_bytes(), rest)
    }

    fn write(mut self, attempt: &Attempt) -> io::Result<Vec<PendingFile>> {
        let mut lines = Groups::new(self.by_folder.merge(0)?, &Order::Bytes);
        let mut files = Vec::new();
        let mut open = None;
        while let Some(line) = lines.next()? {
            if line.starts_group {
                files.extend(open.take().map(Part::finish).transpose()?);
                open = Some(Part::new(attempt, &String::from_utf8_lossy(line.key))?);
            }
            open.as_mut().map_or(Ok(()), |part| part.push([line.value]))?;
        }
        files.extend(open.map(Part::finish).transpose()?);
        Ok(files)
    }
}
