//! The Standard Workload Format of the Parallel Workloads Archive.

use std::io::{BufRead, Read};

use eridis_engine::{Seconds, Time};

use super::{Job, LATEST_SECOND, Trace};
use crate::FileError;
use crate::error::quoted;
use crate::input::Input;

const FIELDS: usize = 18;
/// Nothing after the ninth matters here.
const FEWEST_FIELDS: usize = 9;
const LONGEST_LINE: u64 = 1 << 20;

pub(super) fn recognises(head: &str) -> bool {
    let numbers = |line: &str| {
        line.split_whitespace().take_while(|field| field.parse::<f64>().is_ok()).count()
    };
    head.trim_start().starts_with(';') || head.lines().take(100).any(|line| numbers(line) > 2)
}

pub(super) fn read(Input { origin, mut text, .. }: Input) -> Result<Trace, FileError> {
    let mut trace = Trace::default();
    let mut bytes = Vec::new();
    let mut width = None;
    for number in 1.. {
        bytes.clear();
        match text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(length) if length as u64 == LONGEST_LINE => {
                Err("the line is over 1 MiB; put each job on its own line".into())
            }
            Ok(_) => read_line(String::from_utf8_lossy(&bytes).trim(), &mut trace, &mut width),
            Err(error) => Err(error.to_string()),
        }
        .map_err(|cause| origin.error_at(number, cause))?;
    }
    Ok(trace)
}

fn read_line(line: &str, trace: &mut Trace, width: &mut Option<usize>) -> Result<(), String> {
    match line.strip_prefix([';', '#']) {
        Some(comment) => read_header(comment, trace),
        None if line.is_empty() => {}
        None => trace.add(job(line, width)?)?,
    }
    Ok(())
}

fn read_header(comment: &str, trace: &mut Trace) {
    let Some((key, value)) = comment.split_once(':') else { return };
    let value = value.split_whitespace().next().and_then(|value| value.parse::<i64>().ok());
    let value = value.filter(|value| (1..=LATEST_SECOND).contains(value));
    let count = value.and_then(|value| value.try_into().ok());
    match key.trim().to_lowercase().as_str() {
        "maxnodes" => trace.nodes = count,
        "maxprocs" => trace.cores = count,
        "unixstarttime" => trace.epoch = value.map(Time),
        _ => {}
    }
}

/// `width` is the number of fields of the first job, as some logs add their own to every line.
fn job(line: &str, width: &mut Option<usize>) -> Result<Job, String> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let count = fields.len();
    if count > FIELDS.max(*width.get_or_insert(count)) {
        return Err(format!(
            "a job has {FIELDS} fields, and this line has {count}; put each job on its own line, with nothing else"
        ));
    } else if count < FEWEST_FIELDS {
        return Err(format!(
            "a job has {FIELDS} fields, and this line has {count}; complete it, or start it with ; to \
             make it a comment"
        ));
    }
    let number = |index: usize, name| {
        let number = fields[index].parse::<f64>().ok().filter(|number| number.is_finite());
        number.ok_or_else(|| {
            let (place, field) = (index + 1, quoted(fields[index]));
            format!("field {place} ({name}) is {field}; give a number, or -1 if it is unknown")
        })
    };

    let submit = Time(number(1, "submit time")? as i64);
    let duration = Seconds(number(3, "run time")? as i64);
    let allocated = number(4, "allocated processors")? as u32;
    let requested = number(7, "requested processors")? as u32;
    if submit < Time(0) && duration > Seconds::ZERO {
        return Err("a job that ran has no submit time; give one, or start the line with ;".into());
    }
    Ok(Job {
        id: fields[0].into(),
        submit,
        wait: Seconds(number(2, "wait time")? as i64),
        duration,
        nodes: 0,
        cores: if allocated > 0 { allocated } else { requested },
    })
}
