import type { Command } from 'commander';
import { register as apply } from './apply.js';
import { register as attach } from './attach.js';
import { register as audit } from './audit.js';
import { register as cancel } from './cancel.js';
import { register as completion } from './completion.js';
import { register as dashboard } from './dashboard.js';
import { register as deleteObject } from './delete.js';
import { register as demo } from './demo.js';
import { register as down } from './down.js';
import { register as devices } from './devices.js';
import { register as drain } from './drain.js';
import { register as events } from './events.js';
import { register as exec } from './exec.js';
import { register as fetch } from './fetch.js';
import { register as forward } from './forward.js';
import { register as group } from './group.js';
import { register as hold } from './hold.js';
import { register as jobs } from './jobs.js';
import { register as line } from './line.js';
import { register as login } from './login.js';
import { register as logs } from './logs.js';
import { register as natsConfig } from './nats-config.js';
import { register as nodes } from './nodes.js';
import { register as requeue } from './requeue.js';
import { register as retire } from './retire.js';
import { register as retry } from './retry.js';
import { register as run } from './run.js';
import { register as scale } from './scale.js';
import { register as service } from './service.js';
import { register as shares } from './shares.js';
import { register as signal } from './signal.js';
import { register as simulate } from './simulate.js';
import { register as slurm } from './slurm.js';
import { register as status } from './status.js';
import { register as tasks } from './tasks.js';
import { register as token } from './token.js';
import { register as top } from './top.js';
import { register as undrain } from './undrain.js';
import { register as up } from './up.js';
import { register as usage } from './usage.js';
import { register as update } from './update.js';
import { register as wait } from './wait.js';
import { register as whatif } from './whatif.js';
import { register as whoami } from './whoami.js';
import { register as why } from './why.js';
import { register as worker } from './worker.js';

/** By the headings of `berth --help`, in its order. */
export const registrations: Record<string, ((program: Command) => void)[]> = {
  'Run work': [run, apply, wait, retry, group, slurm],
  'Look at jobs': [jobs, tasks, why, logs, fetch, top, line, shares, usage, dashboard],
  'Change or enter a job': [cancel, update, hold, requeue, signal, attach, exec, forward],
  'Choose or start a cluster': [login, whoami, status, up, down, demo],
  'Administer a cluster': [nodes, drain, undrain, retire, scale, deleteObject, token, events, audit],
  'Set up and plan a cluster': [worker, service, natsConfig, whatif, simulate, devices],
  'Get help': [completion],
};
