//! `/metrics`, `/healthz`, `/readyz` and `/configz`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use jiff::Timestamp;
use serde_json::Value;
use tokio::net::TcpListener;

use super::{Vitals, metrics};

/// It shares the controller's thread, so an answer from `/healthz` shows that the loop is not stuck.
pub async fn serve(listener: TcpListener, vitals: Arc<Vitals>, config: Value) -> std::io::Result<()> {
    let config = ([(header::CONTENT_TYPE, "application/json")], config.to_string());
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/configz", get(config))
        .route("/metrics", get(scrape));
    axum::serve(listener, routes.with_state(vitals)).await
}

async fn readiness(State(vitals): State<Arc<Vitals>>) -> impl IntoResponse {
    match vitals.readiness() {
        Ok(role) => (StatusCode::OK, format!("{role}\n")),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}

async fn scrape(State(vitals): State<Arc<Vitals>>) -> impl IntoResponse {
    metrics::render(&vitals, Timestamp::now())
        .map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
