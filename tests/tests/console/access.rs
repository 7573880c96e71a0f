//! Every route, against every role and against nobody.

use crate::office::*;
use reqwest::Method;

const PEOPLE: [&str; 4] = ["shop", "desk", "approver", "operator"];

/// Each route with its status for each of [`PEOPLE`]: the owner of one task, another submitter, and the two deciders.
/// Whoever is let through an action comes last, or finds that the state is wrong.
async fn routes(cluster: &Cluster) -> Vec<(Method, String, [u16; 4])> {
    let [(_, approved), (_, rejected)] = [awaiting_approval(cluster, "A").await, awaiting_approval(cluster, "B").await];
    let (_, doubt) = in_doubt(cluster, "C").await;
    let halfway = [partial(cluster, "D").await, partial(cluster, "E").await, partial(cluster, "F").await];
    cluster.world.script("own", [pay("G", 500)]);
    let own = cluster.api.as_token("shop").run("billing", "own").await.id;
    let (get, post) = (Method::GET, Method::POST);
    let routes = [
        (&get, String::new(), [303, 303, 200, 200]),
        (&get, format!("/approvals/{approved}"), [403, 403, 200, 200]),
        (&get, format!("/doubts/{doubt}"), [403, 403, 403, 200]),
        (&get, "/tasks".into(), [200; 4]),
        (&get, format!("/tasks/{own}"), [200, 404, 200, 200]),
        (&get, "/tools".into(), [403, 403, 200, 200]),
        (&get, "/subagents".into(), [403, 403, 403, 200]),
        (&get, "/audit".into(), [403, 403, 403, 200]),
        (&get, "/audit.jsonl".into(), [403, 403, 403, 200]),
        (&get, "/changes".into(), [200; 4]),
        (&get, "/nowhere".into(), [404; 4]),
        (&post, format!("/approvals/{approved}/approve"), [403, 403, 303, 403]),
        (&post, format!("/approvals/{rejected}/reject"), [403, 403, 303, 403]),
        (&post, format!("/doubts/{doubt}/resolve"), [403, 403, 403, 303]),
        (&post, format!("/tasks/{}/accept", halfway[0]), [403, 403, 403, 303]),
        (&post, format!("/tasks/{}/undo", halfway[1]), [403, 403, 403, 303]),
        (&post, format!("/tasks/{}/retry", halfway[2]), [403, 403, 403, 303]),
        (&post, format!("/tasks/{own}/cancel"), [303, 404, 403, 303]),
        (&post, "/sign-out".into(), [303; 4]),
    ];
    routes.map(|(method, path, statuses)| (method.clone(), path, statuses)).into()
}

/// Without its body, which may never end.
async fn head(request: reqwest::RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let answer =
        Answer { status: response.status().as_u16(), headers: response.headers().clone(), text: String::new() };
    let policy = header(&answer, "content-security-policy");
    for rule in ["default-src 'none'", "script-src 'self';", "form-action 'self'", "frame-ancestors 'none'"] {
        assert_has(policy, rule);
    }
    assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
    assert_eq!([header(&answer, "x-content-type-options"), header(&answer, "cache-control")], ["nosniff", "no-store"]);
    answer
}

fn request(visitor: &Visitor, method: &Method, path: &str) -> reqwest::RequestBuilder {
    if method == Method::POST {
        visitor.form(path, &[("happened", "true")])
    } else {
        visitor.request(Method::GET, path)
    }
}

#[tokio::test]
async fn each_role_gets_what_the_api_would_give_it() {
    let cluster = office().start().await;
    let (routes, mut visitors) = (routes(&cluster).await, Vec::new());
    for person in PEOPLE {
        visitors.push(Visitor::signed_in(&cluster, person).await);
    }
    assert_has(&visitors[0].get("/tasks").await.text, ">own<");
    assert!(!visitors[0].get("/tasks").await.text.contains("Settle"));
    let inbox = visitors[2].get("").await.text;
    assert!(inbox.contains("/approve\"") && !inbox.contains("/doubts/") && !inbox.contains("Close and pay"));
    assert!(!visitors[3].get("").await.text.contains("/approve\""));

    for (method, path, expected) in routes {
        let mut statuses = Vec::new();
        for visitor in &visitors {
            statuses.push(head(request(visitor, &method, &path)).await.status);
        }
        assert_eq!(statuses, expected, "{method} {path}");
    }
}

#[tokio::test]
async fn nothing_answers_without_a_session_and_no_action_without_its_own_form() {
    let cluster = office()
        .config("tokens.monitor = { secret = 'monitor-secret-0123456789abcdef0123456789', roles = ['monitor'] }");
    let cluster = cluster.start().await;
    let (routes, nobody) = (routes(&cluster).await, Visitor::signed_out(cluster.api.url()));
    let (admin, other) = (Visitor::signed_in(&cluster, "admin").await, Visitor::signed_in(&cluster, "admin").await);
    let on_record = cluster.api.list::<Value>("/v1/audit").await;

    for (token, status) in [("worker", 403), ("monitor", 403), ("unknown", 401)] {
        let answer = head(nobody.form("/sign-in", &[("token", &secret(token))])).await;
        assert_eq!((answer.status, header(&answer, "set-cookie")), (status, ""), "{token}");
    }
    for path in ["/sign-in", "/console.css", "/console.js", "/logo.svg"] {
        assert_eq!(head(nobody.request(Method::GET, path)).await.status, 200);
    }
    for (method, path, _) in routes {
        for cookie in [String::new(), format!("interlock_session={}", secret("admin"))] {
            let answer = head(request(&Visitor { cookie, ..admin.clone() }, &method, &path)).await;
            let expected = if method == Method::POST { (401, "") } else { (303, "/console/sign-in") };
            assert_eq!((answer.status, header(&answer, "location").split('?').next().unwrap()), expected, "{path}");
        }
        if method == Method::POST {
            let with_token = |csrf: &str| request(&Visitor { csrf: csrf.into(), ..admin.clone() }, &method, &path);
            for forged in [
                with_token(""),
                with_token(&other.csrf),
                with_token(&admin.csrf).header("sec-fetch-site", "cross-site"),
                with_token(&admin.csrf).header("sec-fetch-site", "same-site"),
                with_token(&admin.csrf).header("origin", "http://elsewhere.example"),
                with_token(&admin.csrf).header("origin", "null"),
            ] {
                assert_eq!(head(forged).await.status, 403, "{path}");
            }
            assert_eq!(admin.get(&format!("{path}?csrf={}&happened=true", admin.csrf)).await.status, 405, "{path}");
        }
    }
    assert_eq!(cluster.api.list::<Value>("/v1/audit").await, on_record);
    Answer::to(cluster.api.anonymous(Method::GET, "/v1/tasks").header("cookie", &admin.cookie)).await.refused(401);
}
