//! A package index for pip, with one package. The local tests and the cluster tests share it.

use std::{
    io::{self, BufRead, BufReader, Cursor, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use zip::{ZipWriter, write::SimpleFileOptions};

const VERSIONS: [&str; 2] = ["1.0", "2.0"];

pub fn wheel_name(version: &str) -> String {
    format!("greeting-{version}-py3-none-any.whl")
}

/// The package `greeting`, whose module has only `VERSION`.
pub fn wheel(version: &str) -> Vec<u8> {
    let about = format!("greeting-{version}.dist-info");
    let mut files = vec![
        ("greeting/__init__.py".to_owned(), format!("VERSION = '{version}'\n")),
        (format!("{about}/METADATA"), format!("Metadata-Version: 2.1\nName: greeting\nVersion: {version}\n")),
        (format!("{about}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
    ];
    let record = String::from_iter(files.iter().map(|(name, _)| format!("{name},,\n")));
    files.push((format!("{about}/RECORD"), format!("{record}{about}/RECORD,,\n")));
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(name.as_str(), SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub struct Index {
    address: SocketAddr,
    downloads: Arc<AtomicUsize>,
}

impl Index {
    /// Serves versions 1.0 and 2.0 of `greeting` until the process ends.
    pub fn start(host: &str) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let index = Self { address: listener.local_addr().unwrap(), downloads: Arc::default() };
        let downloads = index.downloads.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // An error hangs up on pip, which then says so.
                let _ = serve(&client, &downloads);
            }
        });
        index
    }

    pub fn url(&self) -> String {
        format!("http://{}/simple/", self.address)
    }

    /// How many times a wheel has been fetched.
    pub fn downloads(&self) -> usize {
        self.downloads.load(SeqCst)
    }
}

fn serve(mut client: &TcpStream, downloads: &AtomicUsize) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let asks_for = |path: &str| head.first().is_some_and(|line| line.starts_with(&format!("GET {path} ")));
    let wanted = VERSIONS.into_iter().find(|version| asks_for(&format!("/{}", wheel_name(version))));
    let (status, kind, body) = if let Some(version) = wanted {
        downloads.fetch_add(1, SeqCst);
        ("200 OK", "application/zip", wheel(version))
    } else if asks_for("/simple/greeting/") {
        let links = VERSIONS.map(wheel_name).map(|name| format!(r#"<a href="/{name}">{name}</a>"#)).concat();
        ("200 OK", "text/html", format!("<!DOCTYPE html><html><body>{links}</body></html>").into_bytes())
    } else {
        ("404 Not Found", "text/plain", Vec::new())
    };
    // Nothing may be cached, so that each installation shows as a download.
    let headers = format!("content-type: {kind}\r\ncontent-length: {}\r\ncache-control: no-store", body.len());
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n").as_bytes())?;
    client.write_all(&body)
}
