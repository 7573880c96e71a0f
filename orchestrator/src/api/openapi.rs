//! Routes that describe themselves: the OpenAPI document is made from the handlers' own types.

use super::{
    extract::{Body, Path, Query},
    problem::ProblemDetails,
};
use crate::{ApiError, Caller, Service};
use axum::{
    Json, Router,
    extract::State,
    handler::Handler,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
    routing::{self, MethodRouter},
};
use bytes::Bytes;
use std::{marker::PhantomData, sync::Arc};
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{
        Components, Content, HttpMethod, Info, KnownFormat, OpenApi, Paths, Ref, RefOr, Required, ResponseBuilder,
        Schema, SchemaFormat,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        request_body::RequestBodyBuilder,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

type Shared = Arc<Service>;
type Schemas = Vec<(String, RefOr<Schema>)>;

#[derive(Default)]
pub struct Operations {
    router: Router<Shared>,
    described: Vec<(&'static str, HttpMethod, Operation)>,
    schemas: Schemas,
}

impl Operations {
    /// `name` is that of the gRPC call.
    pub fn get<H, T: 'static, A>(self, path: &'static str, name: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Shared> + Signature<A>,
    {
        self.add::<H, A>(path, HttpMethod::Get, name, summary, routing::get(handler))
    }

    pub fn post<H, T: 'static, A>(self, path: &'static str, name: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Shared> + Signature<A>,
    {
        self.add::<H, A>(path, HttpMethod::Post, name, summary, routing::post(handler))
    }

    /// An optional header of the last operation.
    pub fn header(mut self, name: &str, description: &str) -> Self {
        if let Some((.., operation)) = self.described.last_mut() {
            let header = text_parameter(name, ParameterIn::Header).description(Some(description));
            add_parameters(operation, [header.required(Required::False).build()]);
        }
        self
    }

    /// The routes, and one more that serves their description.
    pub fn with_document(mut self, path: &str) -> Router<Shared> {
        let mut paths = Paths::new();
        for (path, method, operation) in self.described {
            paths.add_path_operation(path, vec![method], operation);
        }
        let mut components = Components::new();
        self.schemas.iter_mut().for_each(|(_, schema)| drop_defaults_of_times(schema));
        components.schemas.extend(self.schemas.drain(..));
        components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
        let mut document = OpenApi::new(Info::new("Interlock", env!("CARGO_PKG_VERSION")), paths);
        document.components = Some(components);
        document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
        let json = Bytes::from(document.to_json().unwrap_or_default());
        self.router.route(path, routing::get(async move |_: Caller| ([(header::CONTENT_TYPE, JSON)], json)))
    }

    fn add<H: Signature<A>, A>(
        mut self,
        path: &'static str,
        method: HttpMethod,
        name: &str,
        summary: &str,
        route: MethodRouter<Shared>,
    ) -> Self {
        let mut operation = Operation::new();
        (operation.operation_id, operation.summary) = (Some(name.into()), Some(summary.into()));
        let names = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let in_path = |name| text_parameter(name, ParameterIn::Path).required(Required::True).build();
        add_parameters(&mut operation, names.map(in_path));
        H::describe(&mut operation, &mut self.schemas);
        self.described.push((path, method, operation));
        Self { router: self.router.route(path, route), ..self }
    }
}

const JSON: &str = "application/json";

/// A time is stored as a number and written as text, so the default that is derived for it is of the wrong type.
fn drop_defaults_of_times(schema: &mut RefOr<Schema>) {
    let RefOr::T(Schema::Object(object)) = schema else { return };
    if object.format == Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)) {
        object.default = None;
    }
    object.properties.values_mut().for_each(drop_defaults_of_times);
}

fn text_parameter(name: &str, place: ParameterIn) -> ParameterBuilder {
    ParameterBuilder::new().name(name).parameter_in(place).schema(Some(String::schema()))
}

fn add_parameters(operation: &mut Operation, parameters: impl IntoIterator<Item = Parameter>) {
    operation.parameters.get_or_insert_default().extend(parameters.into_iter().map(Into::into));
}

fn content<T: ToSchema>(schemas: &mut Schemas) -> Content {
    schemas.push((T::name().into(), T::schema()));
    T::schemas(schemas);
    Content::new(Some(Ref::from_schema_name(T::name())))
}

fn respond(operation: &mut Operation, status: &str, description: &str, media_type: &str, content: Content) {
    let response = ResponseBuilder::new().description(description).content(media_type, content);
    operation.responses.responses.insert(status.into(), response.into());
}

/// Server-sent events, each of which holds a `T`.
pub struct Events<T>(Response, PhantomData<T>);

impl<T> Events<T> {
    pub fn new(stream: impl IntoResponse) -> Self {
        Self(stream.into_response(), PhantomData)
    }
}

impl<T> IntoResponse for Events<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

/// What a handler's argument or answer adds to its operation.
trait Part {
    fn describe(_: &mut Operation, _: &mut Schemas) {}
}

impl Part for State<Shared> {}
impl Part for Caller {}
impl Part for HeaderMap {}
impl<T> Part for Path<T> {}

impl<T: IntoParams> Part for Query<T> {
    fn describe(operation: &mut Operation, _: &mut Schemas) {
        let optional = |parameter| ParameterBuilder::from(parameter).required(Required::False).build();
        add_parameters(operation, T::into_params(|| Some(ParameterIn::Query)).into_iter().map(optional));
    }
}

impl<T: ToSchema> Part for Body<T> {
    fn describe(operation: &mut Operation, schemas: &mut Schemas) {
        operation.request_body = Some(RequestBodyBuilder::new().content(JSON, content::<T>(schemas)).build().into());
    }
}

impl<T: ToSchema> Part for Json<T> {
    fn describe(operation: &mut Operation, schemas: &mut Schemas) {
        respond(operation, "200", &T::name(), JSON, content::<T>(schemas));
    }
}

impl<T: ToSchema> Part for Events<T> {
    fn describe(operation: &mut Operation, schemas: &mut Schemas) {
        let description = format!("Server-sent events, each with a {} as its data", T::name());
        respond(operation, "200", &description, "text/event-stream", content::<T>(schemas));
    }
}

impl<T: Part> Part for Result<T, ApiError> {
    fn describe(operation: &mut Operation, schemas: &mut Schemas) {
        T::describe(operation, schemas);
        respond(operation, "default", "An error", "application/problem+json", content::<ProblemDetails>(schemas));
    }
}

/// A handler whose arguments are the tuple `A`.
pub trait Signature<A> {
    fn describe(operation: &mut Operation, schemas: &mut Schemas);
}

macro_rules! signature {
    ($($argument:ident),*) => {
        impl<H, F, $($argument: Part),*> Signature<($($argument,)*)> for H
        where
            H: FnOnce($($argument),*) -> F,
            F: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation, schemas: &mut Schemas) {
                $($argument::describe(operation, schemas);)*
                F::Output::describe(operation, schemas);
            }
        }
    };
}

signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);
signature!(A, B, C, D, E);
