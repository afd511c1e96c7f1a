//! From a spec to a plan.

use super::{
    Output, Plan, QueryCut, Reduce, Reuse, Shuffle, Stage, TableShuffle, Uses, compile_steps::Steps, forms::Forms,
    input, invalid, places, table,
};
use crate::{
    api::{self, CheckSpec, JobSpec, ReduceSpec, RepeatSpec, ResolvedStage, in_stage},
    engine::{key_fields::KeyFields, order::Order, partition::Partitioner, table::type_names::fields_of, typed::Form},
    model::Failure,
    store::{Location, check_buckets, staging::default_root},
};

/// Makes every check that needs no request to a store. Whatever starts a run calls this first.
///
/// The operator calls it for many reconciles, so its cost must stay in proportion to the size of the spec.
pub fn compile(spec: &JobSpec) -> Result<Plan, Failure> {
    let plan = compile_begun(spec)?;
    spec.check_new_run()?;
    places::check_not_read_back(&plan)?;
    Ok(plan)
}

/// For the spec of a run that has been staged. It lets pass what version 0.1 did, so that no such run turns invalid.
pub fn compile_begun(spec: &JobSpec) -> Result<Plan, Failure> {
    api::validate(spec)?;
    check_buckets(spec.buckets()).map_err(|why| invalid(format!("storage.buckets: {why}")))?;
    let plan = translate(spec)?;
    if plan.outputs().next().is_none() && spec.staging().is_none() && root_of_driver(&*spec.filled()?).is_none() {
        return Err(invalid("the job names no bucket in which to keep its working data; set storage.staging"));
    }
    places::check(&plan, spec.staging().is_some())?;
    plan.stages.iter().try_for_each(check_groups_have_tuples)?;
    plan.stages.iter().try_for_each(table::check)?;
    Ok(plan)
}

fn check_groups_have_tuples(stage: &Stage) -> Result<(), Failure> {
    let has_types = [1, 2].into_iter().any(|round| stage.shuffle_form(round) == Form::Typed);
    if stage.shuffle.group_fields.is_none() || stage.reduce.is_none() || has_types {
        return Ok(());
    }
    let problem = "shuffle.groupFields is for the tuples of a python mapper; for text, use keyFields and partitionBy";
    Err(invalid(in_stage(stage.name, problem)))
}

/// Refuses only what it cannot put in a plan's terms.
pub(super) fn translate(spec: &JobSpec) -> Result<Plan, Failure> {
    let resolved = spec.resolved_stages()?;
    let mut stages = Vec::new();
    let mut forms = Forms::default();
    for stage in &resolved {
        forms.add(stage.name.as_str(), &stage.spec);
        stages
            .push(translate_stage(stage, &resolved, &forms).map_err(|failure| invalid(in_stage(stage.name, failure)))?);
    }
    let first_output = stages.iter().find_map(|stage| stage.output.as_ref());
    let staging_root = match (spec.staging(), first_output) {
        (_, None) if !spec.runs_java() => {
            return Err(invalid("the job has no output; give one of its stages an output"));
        }
        (Some(text), _) => parse("storage.staging", text)?,
        (None, Some(output)) => default_root(&output.location).resolved(),
        // A staged spec has lost its files, and nothing asks its plan for the root.
        (None, None) => root_of_driver(spec).map_or_else(|| parse("storage.staging", "/"), Ok)?,
    };
    let checks = CheckSpec::compile_all(&spec.checks).map_err(invalid)?;
    Ok(Plan {
        stages,
        checks,
        staging_root,
        uses_workload_identity: spec.uses_workload_identity(),
        max_tasks: spec.max_tasks(),
        extent: Default::default(),
    })
}

/// The default root, in the first bucket that a driver's spec names.
pub fn root_of_driver(spec: &JobSpec) -> Option<Location> {
    let places = spec.urls_of_driver().filter_map(|url| url.parse::<Location>().ok());
    places.filter(|place| place.bucket().is_some()).map(|place| default_root(&place)).next()
}

fn translate_stage(stage: &ResolvedStage, all: &[ResolvedStage], forms: &Forms) -> Result<Stage, Failure> {
    let spec = &stage.spec;
    let is_read = all.iter().any(|other| other.spec.stages_read().any(|name| name == stage.name.as_str()));
    let all_inputs = all.iter().flat_map(|other| other.spec.all_inputs());
    let readers = all_inputs.filter(|input| input.stage.as_deref() == Some(stage.name.as_str()));
    let steps = Steps::of(spec, forms);
    let inputs = spec.all_inputs().enumerate().map(|(index, given)| input::compile(spec, &steps, index, given));
    let first = spec.all_inputs().next().filter(|_| stage.repeat.is_some());
    let fed_back =
        first.map(|first| input::compile(spec, &steps, 0, &input::fed_back(stage.name, first, &steps))).transpose()?;
    let reduce = spec.reduce.as_ref().map(|given| reduce(spec, given, &steps)).transpose()?;
    let output = match spec.output() {
        Some(output) => Some(Output::compile(output, parse("output.path", &output.path)?, spec.hadoop_job.as_ref())?),
        None => None,
    };
    let urls = spec.files.iter().filter_map(|file| file.url.as_deref());
    let results = spec.files.iter().filter_map(|file| file.name().zip(file.stage.as_deref()));
    let results = results.map(|(name, source)| Ok((name.to_owned(), source.parse().map_err(invalid)?)));
    Ok(Stage {
        name: stage.name,
        inputs: inputs.collect::<Result<_, _>>()?,
        fed_back,
        combine: spec.combine.as_ref().zip(spec.reduce.as_ref()).map(|(own, reduce)| steps.combiner(own, reduce)),
        shuffle: shuffle(spec, &steps)?,
        reduce,
        result_form: forms.of_result(stage.name.as_str()),
        separator: steps.output_separator().to_owned(),
        output,
        copied_files: urls.map(|url| parse("files.url", url)).collect::<Result<_, _>>()?,
        result_files: results.collect::<Result<_, Failure>>()?,
        image: spec.image.clone(),
        packages: spec.packages.clone(),
        keeps_result: is_read || stage.repeat.is_some(),
        result_split_size: readers.chain(first).filter_map(|input| Some(input.split_size?.0)).min(),
        repeat: stage.repeat.as_ref().map(RepeatSpec::compile).transpose().map_err(invalid)?,
        checks: CheckSpec::compile_all(&stage.checks).map_err(invalid)?,
        properties: spec.properties.clone(),
        reuse: Reuse::of(spec),
        keeps_hadoop_rules: spec.keeps_hadoop_rules(),
        is_staged_by_0_1: spec.is_staged_by_0_1,
    })
}

fn reduce(spec: &JobSpec, reduce: &ReduceSpec, steps: &Steps) -> Result<Reduce, Failure> {
    let is_table = steps.forms.shuffles_a_table(spec);
    if reduce.task.is_implied && !is_table {
        return Err(invalid("reduce: set exactly one of command, python, sql, builtin and native"));
    }
    let has_groups = !table::keys_of(spec, 0).by.is_empty();
    let needs_all_rows = is_table && !has_groups && reduce.builtin.is_none() && reduce.tasks.is_none();
    let reason_for_one_task = spec.reason_for_one_reducer().or(needs_all_rows.then_some(
        "with no shuffle.by, the reducer may need to see all the rows; for more reducers, set shuffle.by or reduce.tasks",
    ));
    let tasks = reduce.tasks.map(|tasks| tasks as u32).or(reason_for_one_task.map(|_| 1));
    let cut = match tasks {
        Some(1) => QueryCut::None,
        _ if has_groups => QueryCut::Groups,
        _ => QueryCut::Rows,
    };
    Ok(Reduce { step: steps.reducer(reduce, cut), uses: Uses::of_reducer(&reduce.task), tasks, reason_for_one_task })
}

fn shuffle(spec: &JobSpec, steps: &Steps) -> Result<Shuffle, Failure> {
    let shuffle = spec.shuffle();
    let fields = |options: &Option<String>| {
        let parsed = options.as_ref().map(|options| KeyFields::parse(options, shuffle.field_separator()));
        let parsed = parsed.transpose().map_err(invalid)?;
        Ok::<_, Failure>(parsed.map(|fields| fields.with_hadoop_rules(spec.keeps_hadoop_rules())))
    };
    let keys = table::keys_of(spec, 0);
    let is_table = steps.forms.shuffles_a_table(spec);
    let partitioner = match shuffle.partitioner() {
        _ if is_table && keys.ranged().is_empty() => Partitioner::Hash,
        _ if is_table && keys.by.is_empty() && shuffle.partitioner.is_none() => Partitioner::Ranges(Default::default()),
        api::Partitioner::Hash => Partitioner::Hash,
        api::Partitioner::KeyFields => Partitioner::KeyFields(fields(&shuffle.partition_by)?),
        api::Partitioner::TotalOrder => Partitioner::Ranges(Default::default()),
        api::Partitioner::Modulo => Partitioner::Modulo,
    };
    let order = fields(&shuffle.sort_by)?.map_or(Order::Bytes, Order::Fields);
    Ok(Shuffle {
        order,
        partitioner,
        merges: spec.merge_shuffle,
        needs_text: spec.shuffles_text(),
        cut: steps.map_cut(),
        group_fields: shuffle.group_fields.map(|fields| fields as usize),
        table: is_table
            .then(|| fields_of(&shuffle.schema))
            .transpose()
            .map_err(invalid)?
            .map(|schema| TableShuffle { schema }),
    })
}

fn parse(field: &str, text: &str) -> Result<Location, Failure> {
    text.parse::<Location>().map(|location| location.resolved()).map_err(|why| invalid(format!("{field}: {why}")))
}
