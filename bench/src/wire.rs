//! Just enough blocking HTTP/1.1 for the load generator and the floor.
//!
//! Both share the server's cores. A general client would spend more on a small request than the floor does, and
//! so would pull every ratio towards 1.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const READ_BUFFER: usize = 256 * 1024;
/// A body up to this size leaves in the same system call as its head.
const JOINED_BODY: usize = 64 * 1024;
/// How long to wait for Floeberg or the floor.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Where a server is, and how long to wait for it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub patience: Duration,
    host: String,
}

impl Endpoint {
    /// The server of a URL, and the URL's path.
    pub fn of(url: &str, patience: Duration) -> Result<(Self, &str)> {
        let rest = url.strip_prefix("http://").with_context(|| format!("{url} is not an http:// URL"))?;
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let addresses = host.to_socket_addrs().or_else(|_| (host, 80).to_socket_addrs())?;
        // `localhost` has an address of each kind, and a server more often listens on IPv4.
        let address = addresses.min_by_key(SocketAddr::is_ipv6).context("the host has no address")?;
        Ok((Self { address, patience, host: host.to_owned() }, path))
    }

    /// What the `Host` header says.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// A new connection.
    pub fn connect(&self) -> Result<Connection> {
        let stream = TcpStream::connect_timeout(&self.address, self.patience)?;
        Connection::new(stream, self.host.clone(), self.patience)
    }
}

/// A request's body: `block`, repeated until there are `length` bytes.
#[derive(Clone, Copy, Default)]
pub struct Body<'a> {
    pub block: &'a [u8],
    pub length: usize,
}

impl<'a> From<&'a [u8]> for Body<'a> {
    fn from(block: &'a [u8]) -> Self {
        Self { block, length: block.len() }
    }
}

/// A request. `target` is the path and query.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a str,
    pub target: &'a str,
    /// Whole header lines, each ending in CRLF.
    pub headers: &'a str,
    pub body: Body<'a>,
}

/// An answer other than 200.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status}: {text}")]
pub struct Refused {
    pub status: u16,
    text: String,
}

/// How a message's body ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Length(usize),
    Chunked,
}

/// One end of a kept-alive connection.
pub struct Connection {
    stream: BufReader<TcpStream>,
    host: String,
    line: String,
    outgoing: Vec<u8>,
}

impl Connection {
    /// Connects to a server.
    pub fn open(address: SocketAddr) -> Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    /// Takes over a socket.
    pub fn over(stream: TcpStream) -> Result<Self> {
        let host = stream.peer_addr()?.to_string();
        Self::new(stream, host, PATIENCE)
    }

    fn new(stream: TcpStream, host: String, patience: Duration) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience))?;
        stream.set_write_timeout(Some(patience))?;
        let stream = BufReader::with_capacity(READ_BUFFER, stream);
        Ok(Self { stream, host, line: String::new(), outgoing: Vec::new() })
    }

    /// Makes a request and returns the reply's body.
    pub fn fetch(&mut self, request: Request) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.exchange(request, &mut body)?;
        Ok(body)
    }

    /// Makes a request, passes the reply's body to `sink` and returns its length.
    /// Any status but 200 is the error [`Refused`].
    pub fn exchange(&mut self, request: Request, sink: &mut impl Write) -> Result<usize> {
        self.send(request)?;
        self.read_line()?;
        let status = self.line.split(' ').nth(1).context("a reply has no status")?.parse()?;
        let framing = self.read_headers()?;
        if status == 200 {
            return self.read_body(framing, sink);
        }
        let mut text = Vec::new();
        self.read_body(framing, &mut text)?;
        Err(Refused { status, text: String::from_utf8_lossy(&text).into_owned() }.into())
    }

    /// Reads a request's head, or returns `None` if the client has hung up.
    pub fn next_request(&mut self) -> Result<Option<Framing>> {
        if self.stream.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.read_line()?;
        self.read_headers().map(Some)
    }

    /// Passes a message's body to `sink` and returns its length.
    pub fn read_body(&mut self, framing: Framing, sink: &mut impl Write) -> Result<usize> {
        if let Framing::Length(length) = framing {
            return self.copy(length, sink).map(|()| length);
        }
        let mut total = 0;
        loop {
            self.read_line()?;
            let length = usize::from_str_radix(self.line.trim_end(), 16)?;
            self.copy(length, sink)?;
            self.read_line()?;
            if length == 0 {
                return Ok(total);
            }
            total += length;
        }
    }

    /// Sends bytes as they are.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.get_mut().write_all(bytes)?)
    }

    fn send(&mut self, Request { method, target, headers, body }: Request) -> Result<()> {
        let (host, mut left) = (&self.host, body.length);
        self.outgoing.clear();
        write!(self.outgoing, "{method} {target} HTTP/1.1\r\nhost: {host}\r\n")?;
        write!(self.outgoing, "{headers}content-length: {left}\r\n\r\n")?;
        if left == body.block.len() && left <= JOINED_BODY {
            self.outgoing.extend_from_slice(body.block);
            left = 0;
        }
        self.stream.get_mut().write_all(&self.outgoing)?;
        while left > 0 {
            let piece = &body.block[..left.min(body.block.len())];
            self.write(piece)?;
            left -= piece.len();
        }
        Ok(())
    }

    fn read_headers(&mut self) -> Result<Framing> {
        let mut framing = Framing::Length(0);
        loop {
            self.read_line()?;
            let Some((name, value)) = self.line.split_once(':') else { return Ok(framing) };
            if name.eq_ignore_ascii_case("content-length") {
                framing = Framing::Length(value.trim().parse()?);
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                framing = Framing::Chunked;
            }
        }
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        ensure!(self.stream.read_line(&mut self.line)? > 0, "the connection closed before the message ended");
        Ok(())
    }

    fn copy(&mut self, mut left: usize, sink: &mut impl Write) -> Result<()> {
        while left > 0 {
            let available = self.stream.fill_buf()?;
            ensure!(!available.is_empty(), "the connection closed {left} bytes before the body's end");
            let taken = left.min(available.len());
            sink.write_all(&available[..taken])?;
            self.stream.consume(taken);
            left -= taken;
        }
        Ok(())
    }
}
