//! Answers that a healthy API server cannot be made to give.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\n\r\n";

/// A server that gives each connection the same answer, and never hangs up.
async fn answering(answer: String) -> (Api, tempfile::NamedTempFile) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(answer.as_bytes()).await;
            open.push(stream);
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let kubeconfig = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a}}}}]\n\
         clusters: [{{name: a, cluster: {{server: 'http://{address}'}}}}]"
    );
    std::fs::write(&file, kubeconfig).unwrap();
    let options = Options { kubeconfig: Some(file.path().to_owned()), ..Options::default() };
    (Api::new(options), file)
}

async fn watching(lines: &str) -> Watch {
    let (api, _file) = answering(format!("{OK}{lines}")).await;
    let (name, version) = ("a".into(), "1".into());
    api.watch(&Cursor { name, version }).await.unwrap()
}

#[tokio::test]
async fn a_watch_gives_events_and_then_the_error_inside_it() {
    let mut watch = watching(concat!(
        r#"{"type":"ADDED","object":{"spec":{"providerID":"x"},"status":{"images":[]}}}"#,
        "\n",
        r#"{"object":{"metadata":{"resourceVersion":"7"}},"type":"BOOKMARK"}"#,
        "\n",
        r#"{"type":"ERROR","object":{"status":"Failure","code":410,"message":"too\u001b old"}}"#,
        "\n",
    ))
    .await;
    let first = watch.next().await;
    assert!(matches!(first, Ok(Some(Event::Modified(node))) if node.spec.provider_id == "x"));
    assert!(matches!(watch.next().await, Ok(Some(Event::Bookmark(_)))));
    let error = watch.next().await.unwrap_err();
    assert_eq!(error.to_string(), r"the API server answered 410: too\u{1b} old");
}

#[tokio::test]
async fn a_watch_that_outlives_its_timeout_is_dead() {
    let mut watch = watching("").await;
    tokio::time::pause();
    let start = Instant::now();
    let error = watch.next().await.unwrap_err();
    assert!(error.to_string().contains("went silent"), "{error}");
    assert!((300..=630).contains(&start.elapsed().as_secs()));
}

#[tokio::test]
async fn an_endless_answer_is_cut_off() {
    let endless = "x".repeat(5 << 20);
    let error = watching(&endless).await.next().await.unwrap_err();
    assert!(error.to_string().contains("larger than"), "{error}");
    let (api, _file) = answering(format!("{OK}{endless}")).await;
    let error = api.list().await.err().unwrap();
    assert!(error.to_string().contains("larger than"), "{error}");
}

#[tokio::test]
async fn retry_after_holds_back_every_request() {
    let answer = "HTTP/1.1 429 Busy\r\nRetry-After: 1\r\nConnection: close\r\n\
                  Content-Length: 0\r\n\r\n";
    let (api, _file) = answering(answer.into()).await;
    let start = Instant::now();
    let error = api.list().await.err().unwrap();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(1)));
    let error = api.create_event(&Value::Null).await.unwrap_err();
    assert_eq!(error.code(), Some(429));
    assert!(start.elapsed() >= Duration::from_secs(1));
}
