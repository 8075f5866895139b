//! What Linux says of the machine, and of this process and its descendants.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;

/// The processor and the number of its cores that can be used.
pub(crate) fn machine() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} cores of {}, Linux", field(&info, "model name").unwrap_or("an unnamed CPU"))
}

/// The load average of the last minute.
pub(crate) fn load() -> Result<f64> {
    Ok(first_word(&fs::read_to_string("/proc/loadavg")?).parse()?)
}

/// The most that this process has had resident.
pub(crate) fn peak_megabytes() -> Result<f64> {
    megabytes("/proc/self".as_ref(), "VmHWM").ok_or_else(|| "/proc/self has no VmHWM".into())
}

/// What is resident in those descendants of this process that run in `dir`.
pub(crate) fn megabytes_in(dir: &Path) -> f64 {
    let (mut sum, mut unvisited) = (0.0, children("/proc/self".as_ref()));
    while let Some(process) = unvisited.pop() {
        if fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == dir) {
            sum += megabytes(&process, "VmRSS").unwrap_or_default();
        }
        unvisited.extend(children(&process));
    }
    sum
}

/// The processor time of the threads that a process has now, without that of its children.
pub(crate) fn cpu_ms(process: u32) -> Result<f64> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))?.flatten();
    let times = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    times.map(|time| Ok(first_word(&time).parse::<f64>()? / 1e6)).sum()
}

fn children(process: &Path) -> Vec<PathBuf> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    lists.collect::<String>().split_whitespace().map(|id| Path::new("/proc").join(id)).collect()
}

fn megabytes(process: &Path, name: &str) -> Option<f64> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    let kibibytes: f64 = first_word(field(&status, name)?).parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim())
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}
