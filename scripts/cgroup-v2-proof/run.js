// Boots a guest with a real cgroup v2 kernel, and runs guest.js in it against the built worker.
// Usage: node scripts/cgroup-v2-proof/run.js VMLINUZ [PART...]
// Needs Debian's qemu-system-x86, busybox-static and cpio, on x86-64. The guest has a scratch disk and no network.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import ts from 'typescript';

const [kernel, ...parts] = process.argv.slice(2);
if (!kernel) throw new Error('name a kernel, such as /boot/vmlinuz-6.1.0-40-amd64');
const repository = join(import.meta.dirname, '../..');
const scratch = mkdtempSync(join(tmpdir(), 'berth-cgroup-proof-'));
const root = join(scratch, 'root');
const output = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' });
const copy = (from, to = from) => cpSync(from, join(root, to), { recursive: true, dereference: true });

function copyProgram(from, to) {
  copy(from, to);
  for (const library of output('ldd', from).match(/\/\S+/g)) copy(library);
}

function copyPackages(names) {
  for (const name of names) {
    const folder = join(repository, 'node_modules', name);
    copy(folder, `berth/node_modules/${name}`);
    const { dependencies = {} } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    for (const dependency of Object.keys(dependencies)) names.add(dependency);
  }
}

function assembleGuest() {
  copyProgram(process.execPath, 'usr/bin/node');
  copyProgram('/usr/bin/perl');
  copy(output('perl', '-e', 'print grep /perl-base$/, @INC'));
  copy(output('sh', '-c', 'command -v busybox').trim(), 'bin/busybox');
  copy(join(import.meta.dirname, 'init'), 'init');
  const built = ['dist/libs', 'dist/apps/worker', 'dist/programs'];
  for (const path of ['package.json', ...built, 'deploy/systemd', 'scripts/cgroup-v2-proof'])
    copy(join(repository, path), `berth/${path}`);
  copyPackages(new Set(['fastest-levenshtein', 'ws', 'zod']));
  mkdirSync(join(root, 'berth/tests/worker'), { recursive: true });
  for (const path of ['tests/worker/mock-gateway', 'tests/worker/mock-bytes']) {
    const source = readFileSync(join(repository, `${path}.ts`), 'utf8');
    writeFileSync(
      join(root, `berth/${path}.js`),
      ts.transpile(source, { target: 'es2023', module: 'es2022' }),
    );
  }
  execFileSync('sh', ['-c', 'find . | cpio --quiet -o -H newc -R 0:0 >../initrd'], { cwd: root });
}

try {
  assembleGuest();
  const machine = '-m 2048 -nographic -no-reboot -nic none -monitor none'.split(' ');
  const disk = join(scratch, 'disk');
  writeFileSync(disk, '');
  truncateSync(disk, 512 * 2 ** 20);
  // NVMe, because Debian's cloud kernel needs no module for it.
  machine.push(
    '-drive',
    `file=${disk},format=raw,if=none,id=disk,cache=unsafe`,
    '-device',
    'nvme,drive=disk,serial=1',
  );
  const boot = [
    '-kernel',
    kernel,
    '-initrd',
    join(scratch, 'initrd'),
    '-append',
    `console=ttyS0 loglevel=1 panic=-1 PROOF_PARTS=${parts.join(',')}`,
  ];
  const guest = spawn('qemu-system-x86_64', [...machine, ...boot], {
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 1_800_000,
  });
  let transcript = '';
  guest.stdout.on('data', (data) => (transcript += data)).pipe(process.stdout);
  await once(guest, 'close');
  process.exitCode = transcript.includes('PROOF PASSED') ? 0 : 1;
} finally {
  rmSync(scratch, { recursive: true });
}
