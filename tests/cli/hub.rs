//! `--model hf:OWNER/NAME`, against a stand-in for the Hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use crate::sandbox::{MATE_IN_ONE, Sandbox};

/// The client asks about each of the two files, then downloads it.
const REQUESTS: usize = 4;

fn serve(listener: TcpListener) {
    for stream in listener.incoming().take(REQUESTS) {
        let mut stream = stream.unwrap();
        let request: Vec<String> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let name = request[0]
            .split(' ')
            .nth(1)
            .unwrap()
            .strip_prefix("/owner/name/resolve/main/")
            .unwrap();
        let bytes =
            std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/model").join(name))
                .unwrap();
        let is_probe = request.iter().any(|line| line.ends_with("bytes=0-0"));
        let body = if is_probe { &bytes[..1] } else { &bytes[..] };
        let headers = format!(
            "HTTP/1.1 206 Partial Content\r\nx-repo-commit: 0123abc\r\netag: \"{name}\"\r\nconnection: close\r\n\
             content-range: bytes 0-{}/{}\r\ncontent-length: {}\r\n\r\n",
            body.len() - 1,
            bytes.len(),
            body.len()
        );
        stream.write_all(&[headers.as_bytes(), body].concat()).unwrap();
    }
}

#[test]
fn a_model_is_downloaded_once_and_then_works_offline() {
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || serve(listener));
    let analyse = |model: &str| {
        let mut command = sandbox.command(&format!("analyse --json --model {model} {MATE_IN_ONE}"));
        // Without the caller's proxy and token.
        command.env_clear().env("HF_ENDPOINT", &endpoint).env("HF_HOME", sandbox.path("cache"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    assert_eq!(analyse("hf:owner/name"), analyse("builtin"));
    server.join().unwrap();
    assert_eq!(analyse("hf:owner/name"), analyse("builtin"));
    sandbox.fail(&format!("analyse --model hf:../name {MATE_IN_ONE}"), "expected hf:OWNER/NAME");
}
