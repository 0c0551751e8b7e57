//! One request and one reply on each connection, with limits on all that is read.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use reqwest::StatusCode;
use serde_json::{Value, json};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_BODY_BYTES: u64 = 1 << 20;
const MAX_HEADERS: usize = 100;
/// How much of a refused request is still read, so that its sender gets the refusal and not a reset.
const DRAINED_BYTES: u64 = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
const GUARDS: &str = "Content-Security-Policy: default-src 'self'; img-src 'self' data:; \
    style-src 'self' 'unsafe-inline'; frame-ancestors 'none'\r\nX-Content-Type-Options: nosniff\r\n\
    Cache-Control: no-store\r\nConnection: close";

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Vec<u8>,
}

pub struct Reply {
    pub status: StatusCode,
    pub kind: &'static str,
    pub body: String,
}

impl Reply {
    pub fn text(kind: &'static str, body: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, kind, body: body.into() }
    }

    pub fn json(value: &Value) -> Self {
        Self::text("application/json", value.to_string())
    }

    pub fn error(status: StatusCode, cause: impl Display) -> Self {
        Self { status, ..Self::json(&json!({"error": format!("{cause:#}")})) }
    }

    /// The request was at fault.
    pub fn refusal(cause: impl Display) -> Self {
        Self::error(StatusCode::BAD_REQUEST, cause)
    }

    /// The request was sound, but cannot be met as things stand.
    pub fn conflict(cause: impl Display) -> Self {
        Self::error(StatusCode::CONFLICT, cause)
    }
}

impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        Self::error(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

pub fn converse(
    mut stream: &TcpStream,
    answer: impl FnOnce(Request) -> Result<Reply, Reply>,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut reader = BufReader::new(stream);
    // Browsers open connections ahead of need, and may never use them.
    if reader.fill_buf()?.is_empty() {
        return Ok(());
    }
    let (Ok(Reply { status, kind, body }) | Err(Reply { status, kind, body })) =
        read(&mut reader).and_then(answer);
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {}",
        body.len()
    );
    stream.write_all(format!("{head}\r\n{GUARDS}\r\n\r\n{body}").as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut reader.take(DRAINED_BYTES), &mut io::sink()).map(drop)
}

fn read(reader: &mut impl BufRead) -> Result<Request, Reply> {
    let (mut head, mut lines) = (Vec::new(), reader.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if lines.read_until(b'\n', &mut head).map_err(Reply::refusal)? == 0 {
            return Err(Reply::refusal("the request's head is cut short or too long"));
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(Reply::refusal)?;
    let header = |name: &str| {
        let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value).to_ascii_lowercase())
    };
    // Another site can reach this port through the browser, or under its own name by DNS.
    let host = header("host").unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(&host[..], |(name, _)| name);
    if !["127.0.0.1", "localhost"].contains(&name)
        || header("origin").is_some_and(|origin| origin != format!("http://{host}"))
    {
        return Err(Reply::error(
            StatusCode::FORBIDDEN,
            "only pages of this server, on this machine, may use it",
        ));
    }
    if header("transfer-encoding").is_some() {
        return Err(Reply::error(StatusCode::LENGTH_REQUIRED, "send a Content-Length"));
    }
    let length: u64 =
        header("content-length").map_or(Ok(0), |text| text.parse()).map_err(Reply::refusal)?;
    if length > MAX_BODY_BYTES {
        let limit = format!("a request may be at most {} MB", MAX_BODY_BYTES >> 20);
        return Err(Reply::error(StatusCode::PAYLOAD_TOO_LARGE, limit));
    }
    let mut body = vec![0; length as usize];
    reader.read_exact(&mut body).map_err(Reply::refusal)?;
    let target = parsed.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(Request {
        method: parsed.method.unwrap_or_default().into(),
        path: path.into(),
        query: query.into(),
        body,
    })
}
