//! Stands between gdb and a stub, and shows gdb memory as the program sees it.
//!
//! Reads and writes go through the codec. A watchpoint goes on the second cell, which is stored
//! last, so gdb finds a whole codeword when it looks. A detected fault stops the program with SIGBUS,
//! and gdb is shown the registers of the access. A step into the runtime ends behind it. Every
//! other packet passes through.

use super::fault::Fault;
use super::memory::View;
use super::monitor::Order;
use super::packets::{self, ACKNOWLEDGEMENT, INTERRUPT, Message, numbers};
use super::stub::Stub;
use anyhow::{Context, Result};
use memloom_inject::Program;
use memloom_records::symbols;
use memloom_riscv::Register;
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};

const OK: &str = "OK";
const REFUSED: &str = "E0e";
const UNSUPPORTED: &str = "";
const SIGINT: &[u8] = b"02";
const SIGTRAP: &[u8] = b"05";
const STOPPED_BY_SIGBUS: &str = "T0a";
/// The pc's number, behind the integer registers.
const PC: usize = 32;
/// What the stub may offer, but this server cannot hand on.
const WITHHELD: [&str; 3] = ["QStartNoAckMode+", "QNonStop+", "binary-upload+"];
/// No stub takes packets that are longer.
const LENGTH_LIMIT: u32 = 1 << 20;
const HIDDEN_STEP_LIMIT: usize = 100_000;
/// These run for millions of instructions.
const START_UP: [&str; 3] = ["__memloom_reset", symbols::BOOT, "__memloom_fill"];

struct Server<'a> {
    program: &'a Program<'a>,
    stub: Stub,
    is_raw: bool,
    /// The kind and place of the server's own breakpoint, while the program runs.
    trap: Option<String>,
    /// While the program stands at one.
    fault: Option<Fault>,
}

pub fn serve(program: &Program, connect: impl FnOnce() -> Result<Stub>) -> Result<()> {
    let interrupted = Arc::new(OnceLock::new());
    let requests = listen(interrupted.clone());
    let stub = connect()?;
    let handle = stub.second_handle()?;
    interrupted.get_or_init(|| handle);
    let mut server = Server { program, stub, is_raw: false, trap: None, fault: None };
    for packet in requests {
        // These have no reply.
        if packet.starts_with(b"k") || packet.starts_with(b"R") {
            server.stub.send(&packet)?;
        } else {
            let reply = server.answer(&packet).context("the target has gone")?;
            packets::send(io::stdout().lock(), &reply)?;
        }
    }
    Ok(())
}

/// gdb must be heard while the program runs, and while QEMU starts.
fn listen(stub: Arc<OnceLock<File>>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || -> Option<()> {
        loop {
            match packets::receive(&mut io::stdin().lock()) {
                Ok(Message::Interrupt) => stub.wait().write_all(&[INTERRUPT]).ok()?,
                Ok(Message::Packet(packet)) => {
                    io::stdout()
                        .write_all(ACKNOWLEDGEMENT)
                        .and_then(|()| io::stdout().flush())
                        .ok()?;
                    sender.send(packet).ok()?;
                }
                // The other thread may be waiting for a program that never stops.
                Err(_) => std::process::exit(0),
            }
        }
    });
    receiver
}

/// On gdb's console.
fn print(text: &str) -> io::Result<()> {
    let lines = text.split_inclusive('\n').map(|line| format!("O{}", hex::encode(line)));
    lines.into_iter().try_for_each(|packet| packets::send(io::stdout().lock(), packet.as_bytes()))
}

fn verdict(has_worked: bool) -> String {
    if has_worked { OK } else { REFUSED }.to_owned()
}

impl Server<'_> {
    fn answer(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        let text = String::from_utf8_lossy(packet);
        let (kind, rest) = text.split_at_checked(1).unwrap_or_default();
        let translates = !self.is_raw && self.program.cells.is_some();
        let own = match kind {
            // gdb then makes do with the plain forms.
            "X" | "x" => Some(UNSUPPORTED.to_owned()),
            _ if text.starts_with("qSearch:memory") => Some(UNSUPPORTED.to_owned()),
            "m" if translates => Some(self.read(rest).unwrap_or(REFUSED.to_owned())),
            "M" if translates => Some(verdict(self.write(rest).is_some())),
            "Z" | "z" if translates => self.watch(kind, rest),
            "G" | "P" => self.fault.as_ref().map(|_| REFUSED.to_owned()),
            "p" => numbers(rest).and_then(|[number]| self.register_at_fault(number as usize)),
            "g" => return self.registers(packet),
            "c" | "C" | "s" | "S" | "F" => return self.resume(packet),
            _ if text.starts_with("vCont;") => return self.resume(packet),
            // So gdb ends by killing the program, and does not let it run on for a moment.
            _ if text.starts_with("qAttached") && self.stub.is_own() => Some("0".to_owned()),
            _ if text.starts_with("vKill") && self.stub.is_own() => Some(OK.to_owned()),
            _ if text.starts_with("qSupported") => {
                let offer = self.forward(packet)?;
                let offer = String::from_utf8_lossy(&offer);
                let features = offer.split(';').filter(|feature| !WITHHELD.contains(feature));
                Some(features.collect::<Vec<_>>().join(";"))
            }
            _ => self.monitor(&text)?,
        };
        own.map_or_else(|| self.forward(packet), |reply| Ok(reply.into_bytes()))
    }

    fn forward(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        self.stub.send(packet)?;
        loop {
            match self.stub.receive()? {
                output if output.starts_with(b"O") && output != OK.as_bytes() => {
                    packets::send(io::stdout().lock(), &output)?
                }
                reply => return Ok(reply),
            }
        }
    }

    fn read(&mut self, request: &str) -> Option<String> {
        let [address, length] = numbers(request)?;
        let bytes =
            View::new(self.program, &mut self.stub)?.read(address, length.min(LENGTH_LIMIT));
        (!bytes.is_empty()).then(|| hex::encode(bytes))
    }

    fn write(&mut self, request: &str) -> Option<()> {
        let (place, digits) = request.split_once(':')?;
        let ([address, _], bytes) = (numbers(place)?, hex::decode(digits).ok()?);
        let writes = View::new(self.program, &mut self.stub)?.plan_write(address, &bytes)?;
        writes.iter().all(|(address, bytes)| self.stub.write(*address, bytes)).then_some(())
    }

    /// `None` for a breakpoint, and for a watchpoint on plain memory.
    fn watch(&mut self, verb: &str, request: &str) -> Option<String> {
        let [kind @ 2..=4, address, length @ ..LENGTH_LIMIT] = numbers(request)? else {
            return None;
        };
        let view = View::new(self.program, &mut self.stub)?;
        let mut places: Vec<(u32, u32)> = Vec::new();
        for (start, length, is_in_word) in view.parts(address, length) {
            let start = if is_in_word { view.cells.of(start)[1] } else { start };
            match places.last_mut() {
                Some((last, extent)) if last.wrapping_add(*extent) == start => *extent += length,
                _ => places.push((start, length)),
            }
        }
        if places == [(address, length)] {
            return None;
        }
        let mut order = |verb: &str, &(start, length): &(u32, u32)| {
            self.stub.order(&format!("{verb}{kind},{start:x},{length:x}"))
        };
        let done = places.iter().take_while(|place| order(verb, place)).count();
        if verb == "Z" && done < places.len() {
            places[..done].iter().for_each(|place| _ = order("z", place));
        }
        Some(verdict(done == places.len()))
    }

    fn monitor(&mut self, packet: &str) -> io::Result<Option<String>> {
        let line = packet.strip_prefix("qRcmd,").and_then(|digits| hex::decode(digits).ok());
        let line = String::from_utf8_lossy(line.as_deref().unwrap_or_default());
        let Some(words) = line.strip_prefix("memloom") else { return Ok(None) };
        let outcome = Order::parse(words)
            .and_then(|order| order.obey(self.program, &mut self.stub, &mut self.is_raw));
        print(&outcome.unwrap_or_else(|error| format!("memloom: error: {error}\n")))?;
        Ok(Some(OK.to_owned()))
    }

    fn register_at_fault(&self, number: usize) -> Option<String> {
        let frame = &self.fault.as_ref()?.frame;
        let value = if number == PC { frame.pc.into() } else { (*frame.registers.get(number)?)? };
        Some(hex::encode(&value.to_le_bytes()[..self.program.isa.xlen.bytes().into()]))
    }

    fn registers(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        let mut reply = self.forward(packet)?;
        let fields = reply.chunks_exact_mut(2 * usize::from(self.program.isa.xlen.bytes()));
        for (number, field) in fields.enumerate() {
            self.register_at_fault(number)
                .inspect(|digits| field.copy_from_slice(digits.as_bytes()));
        }
        Ok(reply)
    }

    fn resume(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        let fault_routine = self.program.address(symbols::FAULT);
        if self.fault.take().is_some() {
            self.forward(b"s")?;
        }
        if let (None, Some(address)) = (&self.trap, fault_routine) {
            // Only a hardware breakpoint works in flash.
            let kinds = [1, 0].map(|kind| format!("{kind},{address:x},4"));
            self.trap = kinds.into_iter().find(|trap| self.stub.order(&format!("Z{trap}")));
        }
        let reply = self.forward(packet)?;
        let reply = self.leave_runtime(reply)?;
        match reply.first() {
            Some(b'T' | b'S') => {}
            Some(b'W' | b'X') => {
                self.stub.drain();
                return Ok(reply);
            }
            _ => return Ok(reply),
        }
        self.trap.take().inspect(|trap| _ = self.stub.order(&format!("z{trap}")));
        let reply = String::from_utf8_lossy(&reply);
        let (signal, fields) = reply.split_at_checked(3).unwrap_or((&reply, ""));
        let fields = fields.split_inclusive(';');
        if fault_routine.is_some()
            && self.stub.register(PC) == fault_routine
            && let Some(text) = self.catch_fault()
        {
            print(&text)?;
            let thread = fields.filter(|field| field.starts_with("thread:"));
            return Ok([STOPPED_BY_SIGBUS].into_iter().chain(thread).collect::<String>().into());
        }
        let fields = fields.map(|field| self.watched_address(field).unwrap_or(field.to_owned()));
        Ok([signal.to_owned()].into_iter().chain(fields).collect::<String>().into())
    }

    /// The runtime and the shared routines have neither lines nor a usual call, so `next` and
    /// `backtrace` would be lost in them. Returns the reply for the stop behind them.
    fn leave_runtime(&mut self, first: Vec<u8>) -> io::Result<Vec<u8>> {
        let is_stop = |reply: &[u8], signal: &[u8]| {
            matches!(reply, [b'T' | b'S', rest @ ..] if rest.starts_with(signal))
                && !String::from_utf8_lossy(reply).contains("watch:")
        };
        if self.is_raw || !is_stop(&first, SIGTRAP) && !is_stop(&first, SIGINT) {
            return Ok(first);
        }
        let program = self.program;
        let [start, end] = symbols::SHARED_BOUNDS.map(|name| program.address(name).unwrap_or(0));
        let is_hidden = |pc: u32| {
            (program.is_runtime(pc) || (start..end).contains(&pc))
                && Some(pc) != program.address(symbols::FAULT)
                && !START_UP.contains(&program.function(pc))
        };
        let mut last = None;
        for _ in 0..HIDDEN_STEP_LIMIT {
            if !self.stub.register(PC).is_some_and(is_hidden) {
                break;
            }
            match self.forward(b"s")? {
                reply if is_stop(&reply, SIGTRAP) => last = Some(reply),
                reply => return Ok(reply),
            }
        }
        // The first reply may hold registers, but only its signal is still true.
        Ok(last.map(|last| [&last[..1], &first[1..3], &last[3..]].concat()).unwrap_or(first))
    }

    /// Returns what to say of it.
    fn catch_fault(&mut self) -> Option<String> {
        let address = self.stub.register(Register::A0.index())?;
        let mut view = View::new(self.program, &mut self.stub)?;
        let fault = self.fault.insert(Fault::caught(self.program, &mut view, address)?);
        Some(fault.explain(self.program, Some(&mut view)))
    }

    /// For a stop reply's field that names a cell.
    fn watched_address(&self, field: &str) -> Option<String> {
        let (kind, digits) =
            field.trim_end_matches(';').split_once("watch:").filter(|_| !self.is_raw)?;
        let (address, _) = self.program.cells.as_ref()?.owner(numbers::<1>(digits)?[0])?;
        Some(format!("{kind}watch:{address:x};"))
    }
}
