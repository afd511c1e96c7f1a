//! Every job that was recorded from Hadoop gives the same parts and counters.

#[path = "../hadoop/case.rs"]
mod case;

use case::{Case, cases};

use crate::folder::Folder;

#[test]
fn every_recorded_job_gives_what_hadoop_gave() {
    let folders = std::fs::read_dir(cases()).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = folders.filter(|path| path.is_dir()).map(Case::load).collect();
    let faults = cases.iter().filter_map(|case| {
        let scratch = Folder::new();
        let mut command = scratch.kmr();
        let output = scratch.path("out");
        command.current_dir(&case.folder).args(["streaming", "--local"]).args(&case.args).arg("-output").arg(&output);
        Some(format!("{}: {}", case.folder.display(), case.compare(&command.output().unwrap(), &output).err()?))
    });
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
    assert!(cases.len() > 90);
}
