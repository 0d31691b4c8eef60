use eridis_formats::{FileError, workflow};
use eridis_tasks::Workflow;

use crate::assert_refused;

fn read(text: &str) -> Result<Workflow, FileError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("book.txt"), "four").unwrap();
    std::fs::write(folder.path().join("flow"), text).unwrap();
    workflow::read(&folder.path().join("flow"))
}

fn parents(workflow: &Workflow) -> Vec<Vec<usize>> {
    workflow.tasks().iter().map(|task| task.parents.clone()).collect()
}

fn step(name: &str, rest: &str) -> String {
    format!("[[steps]]\nname = '{name}'\ntime = '1m'\n{rest}\n")
}

#[test]
fn steps_follow_their_files_or_else_each_other() {
    let steps = [
        step("split", "inputs = './book.txt'\noutputs = ['part-1', 'part-2']"),
        step(
            "count",
            "parallel = 2\ncommand = 'wc part-{i}'\ninputs = 'part-{i}'\noutputs = 'n-{i}'",
        ),
        step("merge", "inputs = 'n-*'\nretries = 0\ncores = 2"),
        step("mail", ""),
        step("aside", "after = []"),
        step("last", "after = ['aside', 'count']"),
    ];
    let workflow = read(&format!("retries = 3\n{}", steps.concat())).unwrap();
    assert_eq!(parents(&workflow), [&[][..], &[0], &[0], &[1, 2], &[3], &[], &[1, 2, 5]]);
    let (count, merge) = (&workflow.tasks()[2], &workflow.tasks()[3]);
    assert_eq!((&*count.name, &*count.command[2], count.retries), ("count-2", "wc part-2", 3));
    assert_eq!((merge.retries, merge.need.cores, merge.time), (0, 2, 60_000));
    let book = &workflow.files()[workflow.tasks()[0].inputs[0]];
    assert_eq!((&*book.name, book.bytes), ("book.txt", 4));
}

#[test]
fn faulty_steps_are_refused_with_their_place() {
    for (rest, parts) in [
        ("inputs = 'absent'", &["line 4", "absent", "missing"][..]),
        ("inputs = 'x*'", &["line 4", "matches no"]),
        ("outputs = '../up'", &["line 4", "leaves the working directory"]),
        ("inputs = '/etc/hostname'", &["line 4", "leaves the working directory"]),
        ("parallel = 2\noutputs = 'one'", &["line 5", "written twice"]),
        ("after = 'wrok'", &["line 4", "did you mean work"]),
        ("after = 'work'", &["work -> work"]),
        ("paralel = 2", &["line 4", "did you mean parallel"]),
    ] {
        assert_refused(read(&step("work", rest)), parts);
    }
    let wide = ["a", "b"].map(|name| step(name, "parallel = 40000")).concat();
    assert_refused(read(&wide), &["dependencies"]);
    assert_refused(read(""), &["no task"]);
}

const OLD: &str = r#"{"name": "two", "workflow": {"jobs": [
    {"name": "b", "runtime": 0, "parents": ["a"], "files": [{"link": "input", "name": "f", "size": 9}]},
    {"name": "a", "runtime": 1.5, "avgCPU": 196, "files": [{"link": "output", "name": "f", "size": 9}]}]}}"#;
const NEW: &str = r#"{"name": "two", "workflow": {
    "specification": {"files": [{"id": "f", "sizeInBytes": 9}], "tasks": [
        {"name": "same", "id": "b", "parents": ["a"], "inputFiles": ["f"]},
        {"name": "same", "id": "a", "children": ["b"], "outputFiles": ["f"]}]},
    "execution": {"tasks": [{"id": "a", "runtimeInSeconds": 1.5}, {"id": "b", "runtimeInSeconds": 0}]}}}"#;

#[test]
fn old_and_new_wfformat_agree() {
    let workflow = read(OLD).unwrap();
    assert_eq!(workflow, read(NEW).unwrap());
    assert_eq!((parents(&workflow), workflow.tasks()[1].time), (vec![vec![1], vec![]], 1500));
}

#[test]
fn faulty_wfformat_is_refused() {
    for (text, parts) in [
        (OLD.replace(r#"["a"]"#, r#"["c"]"#), &["parent", "\"c\""][..]),
        (OLD.replace(r#""avgCPU": 196"#, r#""parents": ["b"]"#), &["b -> a -> b"]),
        (OLD.replace("1.5", "-1"), &["\"a\"", "run time"]),
        (OLD.replace("1.5", "1e300"), &["century"]),
        (OLD.replace(r#""f""#, r#""../f""#), &["leaves the working directory"]),
        (OLD.replace(r#""name": "b""#, r#""name": "a""#), &["two tasks"]),
        (NEW.replace(r#""id": "f""#, r#""id": "g""#), &["\"f\"", "missing"]),
        (NEW[..100].into(), &["WfFormat", "line 2"]),
    ] {
        assert_refused(read(&text), parts);
    }
}
