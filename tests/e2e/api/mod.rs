//! The JSON API, through an `eridis portal` of its own.

mod calls;
pub mod manual;
mod metrics;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Background, eridis, text};

pub struct Api {
    pub address: String,
    pub token: String,
    _portal: Background,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Api {
    pub fn of(manager: &str, token: &str) -> Self {
        Self::start(eridis("portal --json --listen 127.0.0.1:0").env("ERIDIS_URL", manager), token)
    }

    fn start(portal: &mut Command, token: &str) -> Self {
        let mut portal = Background::start(portal);
        let address = text(&portal.json().expect("the portal starts")["portal"]).into();
        Self { address, token: token.into(), _portal: portal }
    }

    /// The head of the reply, and its body as it comes. HTTP/1.0 spares the test chunks.
    fn open(&self, token: &str, line: &str, body: &str) -> (String, BufReader<TcpStream>) {
        self.open_with(&format!("Authorization: Bearer {token}"), line, body)
    }

    fn open_with(&self, headers: &str, line: &str, body: &str) -> (String, BufReader<TcpStream>) {
        let mut server = TcpStream::connect(&self.address).unwrap();
        let headers = format!("{headers}\r\nContent-Length: {}", body.len());
        write!(server, "{line} HTTP/1.0\r\nHost: lab\r\n{headers}\r\n\r\n{body}").unwrap();
        let (mut reply, mut head) = (BufReader::new(server), String::new());
        while reply.read_line(&mut head).unwrap() > 2 {}
        (head, reply)
    }

    /// `line` is a method and a whole path.
    pub fn send_as(&self, token: &str, line: &str, body: &str) -> Reply {
        self.send_with(&format!("Authorization: Bearer {token}"), line, body)
    }

    pub fn send_with(&self, headers: &str, line: &str, body: &str) -> Reply {
        let ((head, mut rest), mut body) = (self.open_with(headers, line, body), String::new());
        rest.read_to_string(&mut body).unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    /// `line` is a method, a path under `/api/v1`, and perhaps a body.
    pub fn call(&self, line: &str) -> Reply {
        let (method, rest) = line.split_once(' ').unwrap();
        let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
        self.send_as(&self.token, &format!("{method} /api/v1{path}"), body)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let reply = self.call(line);
        assert_eq!(reply.status, 200, "{line}: {reply:#?}");
        serde_json::from_str(&reply.body).unwrap()
    }
}

impl Reply {
    #[track_caller]
    pub fn is_error(&self, status: u16, reason: &str, message: &str) -> Value {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:#?}"));
        let error = body["error"].clone();
        assert_eq!((self.status, text(&error["reason"])), (status, reason), "{self:#?}");
        assert!(error["status"] == status && text(&error["message"]).contains(message), "{error}");
        error
    }
}
