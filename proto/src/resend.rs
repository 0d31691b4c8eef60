//! A call that never left can be made elsewhere, even if it is not safe to repeat.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use http_body::Frame;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Bytes;
use tonic::codegen::http::{Request, Response};
use tonic::transport::Channel;
use tower::ServiceExt;

pub struct Unanswered {
    pub cause: tonic::transport::Error,
    /// The request, if no part of its message was sent.
    pub unsent: Option<Box<Request<Body>>>,
}

pub async fn send_once(
    channel: &Channel,
    request: Request<Body>,
) -> Result<Response<Body>, Unanswered> {
    let (head, body) = request.into_parts();
    let untouched = Arc::new(Mutex::new(Some(body)));
    let mut sent = Request::new(Body::new(Lent { untouched: untouched.clone(), taken: None }));
    (*sent.method_mut(), *sent.version_mut()) = (head.method.clone(), head.version);
    (*sent.uri_mut(), *sent.headers_mut()) = (head.uri.clone(), head.headers.clone());
    channel.clone().oneshot(sent).await.map_err(|cause| {
        let unsent = take(&untouched).map(|body| Request::from_parts(head, body).into());
        Unanswered { cause, unsent }
    })
}

/// A body that its owner can take back until it is first read.
struct Lent {
    untouched: Arc<Mutex<Option<Body>>>,
    taken: Option<Body>,
}

impl http_body::Body for Lent {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { untouched, taken } = self.get_mut();
        let body = taken.get_or_insert_with(|| take(untouched).unwrap_or_default());
        Pin::new(body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.taken.as_ref().is_some_and(http_body::Body::is_end_stream)
    }
}

fn take(untouched: &Mutex<Option<Body>>) -> Option<Body> {
    untouched.lock().unwrap_or_else(PoisonError::into_inner).take()
}
