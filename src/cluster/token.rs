//! A bearer token in a file that someone rotates. kube would see a new one up to a minute late, and fail
//! on the newline that ends most files.

use anyhow::{Context, ensure};
use http::header::{AUTHORIZATION, HeaderValue};
use kube::config::AuthInfo;

#[derive(Clone)]
pub struct TokenFile {
    path: String,
    last: HeaderValue,
}

impl TokenFile {
    /// Takes the file out of kube's hands. As with kubectl, it wins over an inline token.
    pub fn take_from(auth: &mut AuthInfo) -> anyhow::Result<Option<Self>> {
        let Some(path) = auth.token_file.take() else { return Ok(None) };
        let last = match read(&path) {
            Ok(header) => header,
            Err(_) if auth.token.is_some() => return Ok(None),
            Err(error) => return Err(error.context(format!("cannot read the token in {path}"))),
        };
        auth.token = None;
        Ok(Some(Self { path, last }))
    }

    /// A file that is missing or empty is being replaced, so the last token serves.
    pub fn sign<B>(&mut self, mut request: http::Request<B>) -> http::Request<B> {
        if let Ok(header) = read(&self.path) {
            self.last = header;
        }
        request.headers_mut().insert(AUTHORIZATION, self.last.clone());
        request
    }
}

fn read(path: &str) -> anyhow::Result<HeaderValue> {
    let token = std::fs::read_to_string(path)?;
    ensure!(!token.trim().is_empty(), "the file is empty");
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).context("it is malformed")?;
    header.set_sensitive(true);
    Ok(header)
}
