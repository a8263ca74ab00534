// Runs each task of a step as a command beside the job's task on its node.
import { constants } from 'node:os';
import { resolve } from 'node:path';
import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { exec } from '../../tunnels/exec.js';
import { RemoteCommand, type CommandEnd, type CommandRequest } from '../../tunnels/remote-command.js';
import { say } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { GRACE_MS, timeLimitMs, wholeNumber } from '../options/values.js';
import type { Variables } from '../submit/variables.js';
import { StepInput, StepOutput } from './streams.js';
import { environmentOf, stepVariablesOf, taskVariablesOf, type Step } from './task-environment.js';

const TASK_COMMAND = ['/bin/bash', '-p', '-c', '. "$BERTH_PROGRAMS/slurm/task.bash"', 'srun'];
const FORWARDED = ['HUP', 'INT', 'QUIT', 'TERM', 'USR1', 'USR2'];
/** A second Ctrl-C kills the tasks, and a third gives up on hearing of their end. */
const [KILLING_INTERRUPT, LAST_INTERRUPT] = [2, 3];
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface StepRun {
  client: BerthClient;
  options: Options;
  env: Variables;
  step: Step;
  command: string[];
  /** Awaited before the process exits without the step's end. */
  onLeave?(): Promise<void>;
}

function describeEnd({ exitCode, signal, failure }: CommandEnd): string {
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  return failure ?? (signal ? `Killed by ${name ?? signal}` : `Exited with exit code ${exitCode}`);
}

class RunningStep {
  private readonly input = new StepInput();
  private readonly commands: RemoteCommand[];
  private readonly killsOnFailure: boolean;
  private readonly lingerMs: number;
  private interrupts = 0;
  private failure?: Error;

  constructor(
    private readonly run: StepRun,
    requests: CommandRequest[],
    private readonly output: StepOutput,
  ) {
    const { client, options, env } = run;
    const asked = options.has('kill-on-bad-exit')
      ? (options.text('kill-on-bad-exit') ?? '1')
      : env.SLURM_KILL_BAD_EXIT;
    this.killsOnFailure = asked !== undefined && asked !== '0';
    this.lingerMs = (options.read('wait', wholeNumber) ?? 0) * 1000;
    const limitMs = options.read('time', timeLimitMs);
    if (limitMs) this.signalAfter(limitMs, 'TERM').signalAfter(limitMs + GRACE_MS, 'KILL');
    this.commands = requests.map(
      (request, rank) => new RemoteCommand(client, request, this.input.valveOf(rank)),
    );
  }

  /** The highest of the tasks' exit codes. */
  async exitCode(): Promise<number> {
    for (const [rank, { input }] of this.commands.entries())
      if (this.output.variables[rank]?.SLURM_BRIDGE_STDIN) input.close();
      else this.input.add(rank, input);
    this.input.start((error) =>
      this.fail(new BerthError('invalid', `cannot read standard input: ${error.message}`)),
    );
    for (const name of FORWARDED) process.on(`SIG${name}`, () => this.forward(name));
    const codes = await Promise.all(this.commands.map((command, rank) => this.runTask(command, rank)));
    this.output.close();
    if (this.failure) throw this.failure;
    return codes.reduce((highest, code) => Math.max(highest, code));
  }

  private async runTask(command: RemoteCommand, rank: number): Promise<number> {
    const { allocation, tasks } = this.run.step;
    const title = `${allocation.nodes[tasks[rank]?.share.node ?? 0]?.name}: task ${rank}`;
    try {
      await command.start({ retryForMs: Infinity });
      const end = await command.follow((stream, data) => this.output.write(rank, stream, data));
      await this.output.endTask(rank);
      if (end.exitCode !== 0) say(`error: ${title}: ${describeEnd(end)}`);
      if (end.exitCode !== 0 && this.killsOnFailure) this.signal('KILL');
      if (this.lingerMs > 0) this.signalAfter(this.lingerMs, 'KILL');
      return end.exitCode;
    } catch (error) {
      this.fail(
        error instanceof BerthError
          ? new BerthError(error.code, `${title}: ${error.message}`)
          : (error as Error),
      );
      await this.output.endTask(rank).catch(() => undefined);
      return 1;
    } finally {
      this.input.remove(rank);
      await command.close();
    }
  }

  /** The others would wait for a task that never started, or is lost. */
  private fail(error: Error): void {
    this.failure ??= error;
    // Where the job is being stopped, they have its grace period to finish.
    const isStopping = error instanceof BerthError && /^(task|job)-ended$/.test(error.code);
    if (!isStopping) this.signal('KILL');
  }

  private forward(name: string): void {
    if (name === 'INT' && ++this.interrupts === LAST_INTERRUPT)
      this.commands.forEach((command) => void command.close());
    else this.signal(name === 'INT' && this.interrupts === KILLING_INTERRUPT ? 'KILL' : name);
  }

  private signalAfter(delayMs: number, name: string): this {
    const act = (): unknown =>
      delayMs > LONGEST_TIMER_MS ? this.signalAfter(delayMs - LONGEST_TIMER_MS, name) : this.signal(name);
    setTimeout(act, Math.min(delayMs, LONGEST_TIMER_MS)).unref();
    return this;
  }

  private signal(name: string): void {
    for (const command of this.commands) command.signal(name);
  }
}

/** Gives srun's exit code. */
export function runStep(run: StepRun): Promise<number> {
  const { client, options, env, step, onLeave } = run;
  const cwd = resolve(options.text('chdir') ?? '.');
  const shared = stepVariablesOf(options, env, step);
  const variables = step.tasks.map((task) => ({ ...shared, ...taskVariablesOf(step, task) }));
  const output = new StepOutput(options, variables, cwd);
  const requests = step.tasks.map(({ share, rank }) => ({
    job: step.allocation.job,
    task: step.allocation.nodes[share.node]?.task,
    command: [...TASK_COMMAND, ...run.command],
    cwd,
    env: environmentOf({ ...variables[rank], ...output.variables[rank] }),
  }));
  const [first] = requests;
  if (first && options.has('pty')) return exec(client, { ...first, pty: true, stdin: true, onLeave });
  return new RunningStep(run, requests, output).exitCode();
}
