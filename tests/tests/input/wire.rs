//! HTTP written by hand, for what a client library would not send.

use interlock_tests::{in_time, secret};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The head of a submission, with this further line.
pub fn head(line: &str) -> String {
    let token = secret("admin");
    format!(
        "POST /v1/tasks HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nConnection: close\r\n{line}\r\n\r\n"
    )
}

pub async fn begin(address: &str, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// An answer up to the end of its flat JSON object, whether or not the connection stays open.
pub async fn problem(stream: &mut (impl AsyncReadExt + Unpin)) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"}") {
        bytes.push(in_time("the answer", stream.read_u8()).await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

/// All that arrives until the server closes or resets the connection.
pub async fn rest(stream: &mut (impl AsyncReadExt + Unpin)) -> String {
    let mut bytes = Vec::new();
    _ = stream.read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into()
}
