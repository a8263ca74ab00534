// Stands in for `aws`, and for the systemd of the machines that it starts: `node ec2-stand-in.mjs FOLDER PROGRAM ARGS…`.
// It opens no connection. A machine is a folder, whose `state` is the truth and whose `seen` is what EC2's API has
// caught up with. Without `seen`, the API knows the machine neither by its tag nor by its id.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';

const [folder, program, ...args] = process.argv.slice(2);
const at = (...names) => join(folder, ...names);
const read = (...names) => (fs.existsSync(at(...names)) ? fs.readFileSync(at(...names), 'utf8') : undefined);
const option = (name) => args[args.indexOf(name) + 1];

function fail(code) {
  console.error(`An error occurred (${code})`);
  process.exit(254);
}

function describe(id) {
  const { Tags } = JSON.parse(read(id, 'request')).TagSpecifications[0];
  return { InstanceId: id, State: { Name: read(id, 'seen') }, Tags };
}

const ec2 = {
  'run-instances'() {
    const request = option('--cli-input-json');
    const { ClientToken, InstanceType } = JSON.parse(request);
    const id = `i-${ClientToken}`;
    if (InstanceType === 'sold-out') fail('InsufficientInstanceCapacity');
    if (fs.mkdirSync(at(id), { recursive: true })) {
      fs.copyFileSync(option('--user-data').replace('file://', ''), at(id, 'user-data'));
      fs.writeFileSync(at(id, 'request'), request);
      fs.writeFileSync(at(id, 'state'), 'running');
    }
    if (InstanceType === 'unanswered') fail('InternalError');
    return { Instances: [{ InstanceId: id }] };
  },
  'describe-instances'() {
    const [, name, value] = /^Name=(.*),Values=(.*)$/.exec(option('--filters'));
    const matches = ({ Key, Value }) =>
      name === 'tag-key' ? Key === value : name === `tag:${Key}` && Value === value;
    const known = fs.readdirSync(folder).filter((id) => id.startsWith('i-') && read(id, 'seen'));
    const found = known.map(describe).filter(({ Tags }) => Tags.some(matches));
    return { Reservations: found.map((machine) => ({ Instances: [machine] })) };
  },
  'terminate-instances'() {
    const id = option('--instance-ids');
    if (!read(id, 'seen')) fail('InvalidInstanceID.NotFound');
    if (read(id, 'state') === 'running') fs.writeFileSync(at(id, 'state'), 'shutting-down');
    return { TerminatingInstances: [{ InstanceId: id, CurrentState: { Name: read(id, 'state') } }] };
  },
  'describe-spot-instance-requests': () => ({ SpotInstanceRequests: [] }),
};

/** Runs the command of the unit that the boot script installed, with every path inside the machine's folder. */
function startUnit(id, name) {
  const unit = read(id, `etc/systemd/system/${name}.service`);
  const env = parseEnv(read(id, /^EnvironmentFile=(.*)/m.exec(unit)[1]));
  const command = /^ExecStart=(.*)/m
    .exec(unit)[1]
    .replace(/ (?=\/(etc|var)\/)/g, () => ' ROOT')
    .replace('%H', 'host')
    .replace('--user berth-task', process.getuid() === 0 ? '--user root' : '')
    .replace(/\$\{?(\w+)\}?/g, (_, variable) => env[variable]);
  const [berth, ...words] = command.split(/ +/).map((word) => word.replace(/^ROOT/, at(id)));
  const log = fs.openSync(at(id, 'log'), 'a');
  spawn(berth, [...words, '--gpus', '0', '--enforce', 'sample'], {
    detached: true,
    stdio: ['ignore', log, log],
  }).unref();
}

if (program === 'aws') {
  fs.appendFileSync(at('calls'), `${args.join(' ')}\n`);
  console.log(JSON.stringify(ec2[args[1]]()));
} else if (program === 'systemctl') startUnit(process.env.MACHINE, args.at(-1));
