//! Makes a `tower` layer of an async function that takes a call and the rest of the stack.

use crate::run::Halt;
use futures::future::BoxFuture;
use std::{
    sync::Arc,
    task::{Context, Poll},
};

type Pending<Res> = BoxFuture<'static, Result<Res, Halt>>;

/// The rest of the stack.
pub struct Next<Req, Res>(Arc<dyn Fn(Req) -> Pending<Res> + Send + Sync>);

impl<Req, Res> Next<Req, Res> {
    pub fn new<F>(serve: impl Fn(Req) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Res, Halt>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(serve(request))))
    }

    pub fn run(&self, request: Req) -> Pending<Res> {
        self.0(request)
    }
}

impl<Req, Res> tower::Service<Req> for Next<Req, Res> {
    type Response = Res;
    type Error = Halt;
    type Future = Pending<Res>;

    /// Slots bound the work before it gets here.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Halt>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Pending<Res> {
        self.run(request)
    }
}

pub fn layer<Req: 'static, Res: 'static, In: 'static, Out: 'static, F>(
    serve: fn(Req, Next<In, Out>) -> F,
) -> impl tower::Layer<Next<In, Out>, Service = Next<Req, Res>>
where
    F: Future<Output = Result<Res, Halt>> + Send + 'static,
{
    tower::layer::layer_fn(move |next: Next<In, Out>| Next::new(move |request| serve(request, Next(next.0.clone()))))
}
