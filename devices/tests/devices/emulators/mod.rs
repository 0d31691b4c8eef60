//! Other people's implementations of the protocols, each on a free port of loopback.
//!
//! This needs only `std` and `tempfile`, so that other test binaries can include it with `#[path]`.
//! The programs are found on `PATH`.

use std::fs::{self, File, Permissions};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const USER: &str = "admin";
/// Also the SNMP community and v3 context, and both v3 keys.
pub const PASSWORD: &str = "open-sesame";

/// Stops when dropped.
pub struct Emulator {
    child: Child,
    folder: TempDir,
    /// What a switch or a meter needs to reach it.
    pub settings: Vec<(&'static str, String)>,
}

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Emulator {
    /// A Redfish system that starts out on, and takes up to 11 s to obey. It has no meter.
    pub fn sushy() -> Self {
        let (folder, port) = (folder(), tcp_port());
        let state = folder.path().join("state");
        let system = r#"{"uuid": "00000000-0000-0000-0000-000000000001", "name": "n1",
            "power_state": "On", "nics": []}"#;
        let config = format!(
            "SUSHY_EMULATOR_STATE_DIR = {state:?}\nSUSHY_EMULATOR_FAKE_SYSTEMS = [{system}]\n"
        );
        let config = write(&folder, "sushy.conf", &config);
        let line = format!("sushy-emulator --fake -i 127.0.0.1 -p {port} --config {config}");
        Self::web(folder, port, &line)
    }

    /// A Redfish service that serves each `(path under /redfish/v1, JSON)`.
    pub fn sushy_static(resources: &[(&str, &str)]) -> Self {
        let (folder, port) = (folder(), tcp_port());
        for (path, json) in [("", "{}")].iter().chain(resources) {
            write(&folder, &format!("mock/{path}/index.json"), json);
        }
        Self::web(folder, port, &format!("sushy-static -i 127.0.0.1 -p {port} -m mock"))
    }

    /// A Prometheus server that scrapes `HOST:PORT` five times a second.
    pub fn prometheus(target: &str) -> Self {
        let (folder, port) = (folder(), tcp_port());
        let job = format!("{{job_name: power, static_configs: [{{targets: ['{target}']}}]}}");
        let config = format!("global: {{scrape_interval: 200ms}}\nscrape_configs: [{job}]\n");
        write(&folder, "config.yml", &config);
        let files = "--config.file=config.yml --storage.tsdb.path=data";
        Self::web(
            folder,
            port,
            &format!("prometheus {files} --web.listen-address=127.0.0.1:{port}"),
        )
    }

    /// An IPMI BMC that starts out on, at 180 W, and draws 8 W when off. Its log has its orders.
    pub fn pyghmi() -> Self {
        let (folder, port) = (folder(), udp_port());
        write(&folder, "bmc.py", include_str!("bmc.py"));
        Self::ipmi(folder, port, &format!("python3 bmc.py {port} {USER} {PASSWORD}"))
    }

    /// OpenIPMI's BMC, which starts out on and has no meter.
    pub fn ipmi_sim() -> Self {
        let (folder, port) = (folder(), udp_port());
        let chassis = "case \"$1 $2\" in\n'get power') echo power:$(cat power);;\n\
            'set power') echo $3 > power;;\n'set shutdown') echo 0 > power;;\nesac\n";
        write(&folder, "chassis", chassis);
        write(&folder, "power", "1\n");
        let lan = format!(
            "name \"n1\"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 {port}\n\
             priv_limit admin\nallowed_auths_admin md5\nguid 0123456789abcdef0123456789abcdef\n\
             endlan\nchassis_control \"sh chassis\"\n\
             user 2 true \"{USER}\" \"{PASSWORD}\" admin 10 md5\n"
        );
        write(&folder, "lan.conf", &lan);
        let board = "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02";
        write(&folder, "board", &format!("mc_setbmc 0x20\n{board}\nmc_enable 0x20\n"));
        Self::ipmi(folder, port, "ipmi_sim -n -p -c lan.conf -f board -s .")
    }

    /// An SNMP v2c and v3 agent that serves a recording in snmpsim's format.
    pub fn snmpsim(recording: &str) -> Self {
        let (folder, port) = (folder(), udp_port());
        write(&folder, &format!("data/{PASSWORD}.snmprec"), recording);
        let cache = folder.path().join("cache");
        fs::create_dir(&cache).unwrap();
        // It refuses to stay root.
        let is_root = cache.metadata().unwrap().uid() == 0;
        let user = if is_root { "--process-user=nobody --process-group=nogroup" } else { "" };
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        fs::set_permissions(cache, Permissions::from_mode(0o777)).unwrap();
        let line = format!(
            "snmpsim-command-responder --data-dir=data --cache-dir=cache {user} \
             --agent-udpv4-endpoint=127.0.0.1:{port} --v3-user={USER} --v3-auth-proto=SHA \
             --v3-auth-key={PASSWORD} --v3-priv-proto=AES --v3-priv-key={PASSWORD}"
        );
        Self::udp(folder, port, &line)
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    fn web(folder: TempDir, port: u16, line: &str) -> Self {
        let settings = vec![("address", format!("http://127.0.0.1:{port}"))];
        Self::start(folder, line, settings, || TcpStream::connect(("127.0.0.1", port)).is_ok())
    }

    fn ipmi(folder: TempDir, port: u16, line: &str) -> Self {
        let mut bmc = Self::udp(folder, port, line);
        bmc.settings.push(("user", USER.into()));
        bmc
    }

    fn udp(folder: TempDir, port: u16, line: &str) -> Self {
        let password = write(&folder, "password", PASSWORD);
        let settings = vec![("address", format!("127.0.0.1:{port}")), ("password_file", password)];
        // Loopback as the kernel lists it, which is also how an address mapped into IPv6 ends.
        let socket = format!("0100007F:{port:04X} ");
        let lists = |table| fs::read_to_string(table).is_ok_and(|rows| rows.contains(&socket));
        Self::start(folder, line, settings, || lists("/proc/net/udp") || lists("/proc/net/udp6"))
    }

    fn start(
        folder: TempDir,
        line: &str,
        settings: Vec<(&'static str, String)>,
        listens: impl Fn() -> bool,
    ) -> Self {
        let words: Vec<_> = line.split_whitespace().collect();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.spawn().unwrap_or_else(|cause| panic!("{}: {cause}", words[0]));
        let mut emulator = Self { child, folder, settings };
        let deadline = Instant::now() + Duration::from_secs(120);
        while !listens() {
            let runs = emulator.child.try_wait().unwrap().is_none();
            assert!(runs && Instant::now() < deadline, "{line} did not start: {}", emulator.log());
            std::thread::sleep(Duration::from_millis(50));
        }
        emulator
    }
}

fn folder() -> TempDir {
    TempDir::new().unwrap()
}

/// Gives the file's path.
pub fn write(folder: impl AsRef<Path>, name: &str, text: &str) -> String {
    let path = folder.as_ref().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

fn tcp_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn udp_port() -> u16 {
    UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
