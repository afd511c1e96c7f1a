//! A reduce attempt after the shuffle of a table.

use std::io;

use arrow_schema::SchemaRef;

use super::{
    Counted,
    columns::{self, Written},
    output::TableOutput,
    run_step,
};
use crate::{
    engine::{
        table::{
            BatchSink, BatchSource,
            keys::conflict,
            lines::GroupsAsJson,
            refusal,
            shuffle::{AllInputs, RowGatherer},
        },
        typed::Form,
    },
    model::TaskOutput,
    plan::Step,
    worker::{
        attempt::Attempt,
        output::Lines,
        python::{LocalTable, Queries},
        reduce::fetch_sorted,
        step::{self, Position},
    },
};

/// `share` is the memory for each of the merge and the output.
pub fn run(attempt: &Attempt, step: &Step, share: usize) -> io::Result<TaskOutput> {
    // A step that cannot be loaded fails before it has any input.
    let mut queries = step.query().map(|query| Queries::start(attempt, query)).transpose()?;
    let takes_lines = step.takes(Form::Table) != Form::Table;
    let line_step = takes_lines.then(|| step::start(attempt, step, Position::Reducer, share)).transpose()?;
    let needed = match &mut queries {
        Some(queries) if attempt.stage.query_served_by_maps().is_some() => queries.columns_needed_by_reducer()?,
        _ => None,
    };
    let mut sorted = fetch_sorted(attempt, share)?;
    let schemas = mapped_columns(attempt, needed.as_deref())?;
    let mut rows = RowGatherer::new(&mut sorted, &schemas)?;
    let mut output = TaskOutput::default();
    let written = if let Some(started) = line_step {
        let mut lines = Lines::new(attempt, step.gives(Form::Table), share)?;
        let mut input = all_inputs(attempt, &mut rows, &schemas)?;
        let by = attempt.input.keys.by.iter().filter_map(|column| input.schema().index_of(&column.name).ok()).collect();
        started.run(&mut GroupsAsJson::new(&mut input, by, attempt.reading().json_rules()), &mut lines)?;
        let written = lines.records;
        lines.finish(&mut output).map(|()| written)?
    } else {
        let mut table = TableOutput::new(attempt, share);
        let mut counted = Counted::new(&mut table);
        match queries {
            Some(queries) => run_query(queries, &mut rows, &schemas, &mut counted)?,
            None => run_step(
                attempt,
                step,
                Position::Reducer,
                &mut all_inputs(attempt, &mut rows, &schemas)?,
                &mut counted,
            )?,
        }
        let written = counted.rows;
        table.finish(&mut output).map(|()| written)?
    };
    output.counters.count("REDUCE_SHUFFLE_BYTES", attempt.expected_size());
    output.counters.count("REDUCE_INPUT_GROUPS", rows.groups);
    output.counters.count("REDUCE_INPUT_RECORDS", rows.records);
    output.counters.count("REDUCE_OUTPUT_RECORDS", written);
    Ok(output)
}

/// What each input's maps have given. It is an error if they have compared their keys in different types.
fn mapped_columns(attempt: &Attempt, needed: Option<&[String]>) -> io::Result<Vec<SchemaRef>> {
    let stage = attempt.stage;
    let round = attempt.round();
    let known = columns::known_before_maps(stage, round.number, |index| Ok(columns::read(attempt, index)?.schema))?;
    let mut schemas = Vec::new();
    let mut agreed = None;
    for (index, input) in stage.inputs_of(round.number).enumerate() {
        let schema = match &known[index] {
            None => Written::Mapped(round, index).columns(attempt)?,
            Some(_) if input.form == Form::Table => {
                columns::narrowed(columns::read(attempt, index)?, needed, input, &input.keys).schema
            }
            Some(of_lines) => of_lines.clone(),
        };
        if !schema.fields().is_empty() {
            let types = columns::key_types(stage, &known, Some((index, &schema)))?;
            let first = agreed.get_or_insert_with(|| types.clone());
            if let Some((one, other)) = first.iter().zip(&types).find(|(a, b)| a.data_type() != b.data_type()) {
                return Err(conflict(one, other));
            }
        }
        schemas.push(schema);
    }
    Ok(schemas)
}

/// The columns of `by` take the first input's names, so that a group has one key.
fn all_inputs<'a, 'b>(
    attempt: &Attempt,
    rows: &'b mut RowGatherer<'a>,
    schemas: &[SchemaRef],
) -> io::Result<AllInputs<'a, 'b>> {
    let shared = &attempt.input.keys.by;
    let mut renamed = Vec::new();
    for (input, schema) in attempt.stage.inputs.iter().zip(schemas) {
        let rename = |field: &arrow_schema::FieldRef| match input.keys.by.iter().position(|it| it.name == *field.name())
        {
            Some(place) => Ok(field.as_ref().clone().with_name(&shared[place].name)),
            None if shared.iter().any(|it| it.name == *field.name()) => Err(refusal(format!(
                "{} is in the key of one input, and another column of the next; leave that one out, or use sql",
                field.name()
            ))),
            None => Ok(field.as_ref().clone()),
        };
        renamed
            .push(crate::engine::table::schema_of(schema.fields().iter().map(rename).collect::<io::Result<Vec<_>>>()?));
    }
    Ok(AllInputs { rows, schema: columns::union_of(&renamed)?, renamed })
}

fn run_query(
    queries: Queries,
    rows: &mut RowGatherer,
    schemas: &[SchemaRef],
    output: &mut dyn BatchSink,
) -> io::Result<()> {
    let tables = schemas.iter().enumerate().map(|(index, schema)| queries.table(index, schema.clone()));
    let mut tables = tables.collect::<io::Result<Vec<_>>>()?;
    while let Some(gathered) = rows.gather()? {
        tables.iter_mut().zip(&gathered.batches).try_for_each(|(table, batch)| table.push(batch))?;
    }
    queries.run_reducer(tables.into_iter().map(LocalTable::finish).collect::<io::Result<_>>()?, output)
}
