//! The body of a response.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use http_body::Frame;
use parking_lot::Mutex;
use tether_core::{Error, Result};

/// A response's text, as a [`Stream`] of chunks and as an [`http_body::Body`].
///
/// Each chunk is whole: one document, one event or one line. A call that fails within its stream ends with
/// an `error` event, as on the API, so the stream itself fails only where stored results cannot be read.
// The lock is never taken. It makes the body `Sync`, which clients ask for.
pub struct Body(Mutex<BoxStream<'static, Result<String>>>);

impl Body {
    pub(crate) fn whole(text: String) -> Self {
        Self::streamed(stream::iter([Ok(text)]))
    }

    pub(crate) fn streamed(chunks: impl Stream<Item = Result<String>> + Send + 'static) -> Self {
        Self(Mutex::new(chunks.fuse().boxed()))
    }
}

impl Stream for Body {
    type Item = Result<String>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().0.get_mut().poll_next_unpin(cx)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.map_ok(|chunk| Frame::data(chunk.into())).poll_next_unpin(cx)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
