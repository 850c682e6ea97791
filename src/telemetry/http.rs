//! `/metrics` and `/healthz`.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use jiff::Timestamp;
use tokio::net::TcpListener;

use super::metrics;
use crate::controller::Engine;

/// It shares the controller's thread, so an answer from `/healthz` shows that the loop is not stuck.
pub async fn serve(listener: TcpListener, engine: Arc<Mutex<Engine>>) -> std::io::Result<()> {
    let scrape = move || async move {
        metrics::render(&engine.lock().expect("a panic ends the process"), Timestamp::now())
            .map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/metrics", get(scrape));
    axum::serve(listener, routes).await
}
