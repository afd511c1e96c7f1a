//! Hadoop's property names. Programs find each property under its current name and its deprecated one.

/// Linux refuses to start a program with a variable over 128 KiB.
pub const MAX_VALUE: usize = 120 << 10;

/// Each current name, then the deprecated one.
const RENAMED: &str = "\
mapreduce.job.id mapred.job.id
mapreduce.job.name mapred.job.name
mapreduce.job.queuename mapred.job.queue.name
mapreduce.job.priority mapred.job.priority
mapreduce.job.maps mapred.map.tasks
mapreduce.job.reduces mapred.reduce.tasks
mapreduce.task.id mapred.tip.id
mapreduce.task.attempt.id mapred.task.id
mapreduce.task.partition mapred.task.partition
mapreduce.task.ismap mapred.task.is.map
mapreduce.task.output.dir mapred.work.output.dir
mapreduce.task.timeout mapred.task.timeout
mapreduce.map.input.file map.input.file
mapreduce.map.input.start map.input.start
mapreduce.map.input.length map.input.length
mapreduce.input.fileinputformat.inputdir mapred.input.dir
mapreduce.output.fileoutputformat.outputdir mapred.output.dir
mapreduce.map.memory.mb mapred.job.map.memory.mb
mapreduce.reduce.memory.mb mapred.job.reduce.memory.mb
mapreduce.map.java.opts mapred.map.child.java.opts
mapreduce.reduce.java.opts mapred.reduce.child.java.opts
mapreduce.map.env mapred.map.child.env
mapreduce.reduce.env mapred.reduce.child.env
mapreduce.map.maxattempts mapred.map.max.attempts
mapreduce.reduce.maxattempts mapred.reduce.max.attempts
mapreduce.map.failures.maxpercent mapred.max.map.failures.percent
mapreduce.reduce.failures.maxpercent mapred.max.reduce.failures.percent
mapreduce.map.speculative mapred.map.tasks.speculative.execution
mapreduce.reduce.speculative mapred.reduce.tasks.speculative.execution
mapreduce.job.reduce.slowstart.completedmaps mapred.reduce.slowstart.completed.maps
mapreduce.job.maxtaskfailures.per.tracker mapred.max.tracker.failures
mapreduce.job.counters.max mapreduce.job.counters.limit
mapreduce.input.fileinputformat.split.minsize mapred.min.split.size
mapreduce.input.fileinputformat.split.maxsize mapred.max.split.size
mapreduce.input.fileinputformat.input.dir.recursive mapred.input.dir.recursive
mapreduce.input.lineinputformat.linespermap mapred.line.input.format.linespermap
mapreduce.input.linerecordreader.line.maxlength mapred.linerecordreader.maxlength
mapreduce.input.keyvaluelinerecordreader.key.value.separator key.value.separator.in.input.line
mapreduce.output.textoutputformat.separator mapred.textoutputformat.separator
mapreduce.output.fileoutputformat.compress mapred.output.compress
mapreduce.output.fileoutputformat.compress.codec mapred.output.compression.codec
mapreduce.output.fileoutputformat.compress.type mapred.output.compression.type
mapreduce.map.output.compress mapred.compress.map.output
mapreduce.map.output.compress.codec mapred.map.output.compression.codec
mapreduce.job.output.key.comparator.class mapred.output.key.comparator.class
mapreduce.job.output.group.comparator.class mapred.output.value.groupfn.class
mapreduce.partition.keycomparator.options mapred.text.key.comparator.options
mapreduce.partition.keypartitioner.options mapred.text.key.partitioner.options
mapreduce.map.output.key.field.separator map.output.key.field.separator
mapreduce.task.io.sort.mb io.sort.mb
mapreduce.task.io.sort.factor io.sort.factor
mapreduce.map.sort.spill.percent io.sort.spill.percent
mapreduce.map.combine.minspills min.num.spills.for.combine
mapreduce.reduce.shuffle.parallelcopies mapred.reduce.parallel.copies
mapreduce.job.cache.files mapred.cache.files
mapreduce.job.cache.archives mapred.cache.archives
mapreduce.job.end-notification.url job.end.notification.url
mapreduce.job.end-notification.retry.attempts job.end.retry.attempts
mapreduce.job.end-notification.retry.interval job.end.retry.interval";

/// The current name of a property, and then its deprecated name if it has one.
pub fn spellings(name: &str) -> Vec<&str> {
    let mut pairs = RENAMED.lines().filter_map(|line| line.split_once(' '));
    pairs.find(|&(current, old)| name == current || name == old).map_or(vec![name], |pair| <[_; 2]>::from(pair).into())
}
