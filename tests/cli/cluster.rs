//! Data-parallel training, under Open MPI's own launcher.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use chessformer::model::Checkpoint;
use chessformer::ops::relative_difference;

use crate::sandbox::{Sandbox, json_lines};
use crate::train::{MOVEFORMER, RESNET, SMALL_RUN, with_shards};

fn launch(sandbox: &Sandbox, processes: usize, arguments: &str) -> Child {
    let mut command = Command::new("mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "-n", &processes.to_string()]);
    command.args([env!("CARGO_BIN_EXE_chessformer"), "--json", "--threads", "1"]);
    command.args(shlex::split(arguments).unwrap()).current_dir(sandbox.path(""));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The one report of a job that must succeed.
fn report(job: Child) -> serde_json::Value {
    let output = job.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let [report] = json_lines(str::from_utf8(&output.stdout).unwrap()).try_into().unwrap();
    report
}

fn weights(sandbox: &Sandbox, run: &str) -> Vec<f32> {
    Checkpoint::from_folder(&sandbox.path(run).join("latest")).unwrap().weights.concat()
}

#[test]
fn several_processes_give_the_weights_of_one() {
    let sandbox = with_shards();
    // The first has dropout, and the second batch norm.
    for (name, model, processes) in [("moves", MOVEFORMER, 2), ("resnet", RESNET, 3)] {
        let command = |run: &str, steps: u32| {
            format!(
                "train-sl {model} {SMALL_RUN} --precision f32 --set train.steps={steps} -o {name}-{run}"
            )
        };
        sandbox.json(&command("alone", 10));
        sandbox.json(&command("shorter", 9));
        assert_eq!(report(launch(&sandbox, processes, &command("shared", 10)))["positions"], 480);
        let [alone, shorter, shared] =
            ["alone", "shorter", "shared"].map(|run| weights(&sandbox, &format!("{name}-{run}")));
        let differences = [shared, shorter].map(|other| relative_difference(&other, &alone));
        assert!(differences[0] < differences[1] / 20.0, "{name}: {differences:?}");
    }
}

#[test]
fn a_process_that_dies_leaves_a_run_that_resumes() {
    let sandbox = with_shards();
    let command = |run: &str| {
        format!("train-sl {MOVEFORMER} {SMALL_RUN} --set train.steps=400 --resume -o {run}")
    };
    let job = launch(&sandbox, 2, &command("killed"));
    while !sandbox.path("killed/state.safetensors").exists() {
        std::thread::sleep(Duration::from_millis(2));
    }
    let kill =
        Command::new("pkill").args(["-KILL", "--newest", "-P", &job.id().to_string()]).status();
    assert!(kill.unwrap().success() && !job.wait_with_output().unwrap().status.success());
    let resumed = report(launch(&sandbox, 2, &command("killed")));
    assert!((20..400).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
    report(launch(&sandbox, 2, &command("whole")));
    assert!(weights(&sandbox, "killed") == weights(&sandbox, "whole"));
}

#[test]
fn an_error_in_the_leader_ends_the_job() {
    let sandbox = with_shards();
    let command = format!("train-sl {MOVEFORMER} {SMALL_RUN} --set train.steps=1 -o run");
    sandbox.json(&command);
    let output = launch(&sandbox, 2, &command).wait_with_output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--resume")
    );
}
