//! The baselines that keep the record in another process.
//!
//! Both use one binary protocol with one round trip for each decision. A name is sent once, and
//! names and outcomes travel with the next question. The daemon blocks in `read`, which wakes
//! sooner than polling does.

use std::{
    io::{self, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    thread,
};

use anyhow::Result;
use foldhash::HashMap;
use shmbisect_client::{Pass, Unit};

use super::{
    ledger::{Ledger, bump},
    trace::Decider,
};

// A message is a tag and two numbers. Only `ASK` and `CLOSE` are answered.
const NAME: u32 = 0;
const ASK: u32 = 1;
const FINISH: u32 = 2;
const CLOSE: u32 = 3;

/// The state of the module that a client has open.
#[derive(Default)]
struct Session {
    names: Vec<Vec<u8>>,
    keys: HashMap<(u32, u32), u32>,
    ledger: Ledger,
    closed: Vec<(Vec<Vec<u8>>, Ledger)>,
}

impl Session {
    /// Reads messages up to one that needs an answer, and gives the answer.
    fn serve(&mut self, input: &mut impl Read) -> io::Result<[u8; 4]> {
        loop {
            let mut message = [[0; 4]; 3];
            input.read_exact(message.as_flattened_mut())?;
            match message.map(u32::from_le_bytes) {
                [NAME, len, _] => {
                    let mut name = vec![0; len as usize];
                    input.read_exact(&mut name)?;
                    self.names.push(name);
                }
                [ASK, pass, unit] => {
                    let instance = bump(self.keys.entry((pass, unit)).or_default());
                    self.ledger.log(pass, unit, instance);
                    return Ok(instance.to_le_bytes());
                }
                [FINISH, changed, _] => self.ledger.finish(changed != 0),
                _ => {
                    self.keys.clear();
                    self.closed.push((
                        std::mem::take(&mut self.names),
                        std::mem::take(&mut self.ledger),
                    ));
                    return Ok([0; 4]);
                }
            }
        }
    }
}

/// Starts a daemon in this process, with a thread for each connection that is kept open.
pub fn start_unix(path: &Path) -> Result<()> {
    let listener = UnixListener::bind(path)?;
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || {
                let (mut session, mut input) = (Session::default(), BufReader::new(&stream));
                while session
                    .serve(&mut input)
                    .and_then(|answer| (&stream).write_all(&answer))
                    .is_ok()
                {}
            });
        }
    });
    Ok(())
}

/// Starts a daemon in this process that takes a connection for each question, as llvm-bisectd
/// did. It serves one client at a time.
pub fn start_tcp() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        let mut session = Session::default();
        for stream in listener.incoming().map_while(Result::ok) {
            // A client that gets no answer fails the benchmark itself.
            let _ = session
                .serve(&mut BufReader::new(&stream))
                .and_then(|answer| (&stream).write_all(&answer));
        }
    });
    Ok(address)
}

/// How a client reaches its daemon.
pub enum Route {
    KeptOpen(UnixStream),
    EachTime(SocketAddr),
}

/// One module of a daemon's client.
pub struct Remote<'a> {
    route: &'a Route,
    pending: Vec<u8>,
    names: u32,
}

impl<'a> Remote<'a> {
    pub fn new(route: &'a Route) -> Self {
        Self {
            route,
            pending: Vec::new(),
            names: 0,
        }
    }

    fn queue(&mut self, message: [u32; 3]) {
        self.pending
            .extend(message.map(u32::to_le_bytes).as_flattened());
    }

    fn name(&mut self, name: &str) -> u32 {
        self.queue([NAME, name.len() as u32, 0]);
        self.pending.extend(name.as_bytes());
        bump(&mut self.names)
    }

    fn call(&mut self, message: [u32; 3]) -> u32 {
        fn exchange(mut stream: impl Read + Write, request: &[u8]) -> io::Result<u32> {
            let mut answer = [0; 4];
            stream.write_all(request)?;
            stream.read_exact(&mut answer)?;
            Ok(u32::from_le_bytes(answer))
        }
        self.queue(message);
        let answer = match self.route {
            Route::KeptOpen(stream) => exchange(stream, &self.pending),
            Route::EachTime(address) => {
                TcpStream::connect(address).and_then(|stream| exchange(stream, &self.pending))
            }
        };
        self.pending.clear();
        answer.expect("the daemon answers")
    }
}

impl Decider for Remote<'_> {
    type Pass = u32;
    type Unit = u32;
    type Ticket = ();

    fn pass(&mut self, pass: &Pass) -> u32 {
        self.name(&pass.name)
    }

    fn unit(&mut self, unit: &Unit) -> u32 {
        self.name(&unit.name)
    }

    fn ask(&mut self, pass: u32, unit: u32) -> (u32, ()) {
        (self.call([ASK, pass, unit]), ())
    }

    fn finish(&mut self, (): (), changed: bool) {
        self.queue([FINISH, changed.into(), 0]);
    }

    fn close(mut self) {
        self.call([CLOSE, 0, 0]);
    }
}
