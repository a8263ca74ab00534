import { z } from 'zod';
import { parse, parseJson, text } from '#contracts';
import type { ListedInstance, Termination } from '#domain/scaling';
import type { LaunchRequest, Provider, TerminateRequest } from '../core/index.js';
import { runProgram } from './run-program.js';
import { workerSetup } from './worker-setup.js';

const CONTRACT_VERSION = 1;

const providerId = text(512).min(1);
const launched = z.object({ providerId });
const refused = z.object({ refused: z.string().min(1) });
const unfinished = z.object({ state: z.enum(['ending', 'not-found']) });
const listing = z.object({
  instances: z.array(
    z.object({
      instance: z.string(),
      providerId,
      preemptAt: z.iso.datetime({ offset: true }).nullish(),
      gone: z.boolean().optional(),
    }),
  ),
});

export interface ExecSettings {
  launch: string[];
  terminate: string[];
  list: string[];
  /** Where the programs run. */
  folder: string;
  env: NodeJS.ProcessEnv;
  joinUrl: string;
  timeoutMs: number;
  listEveryMs: number;
  listLagMs: number;
}

/** Runs the operator's own programs, with JSON on standard input and output. */
export class ExecProvider implements Provider {
  readonly timeoutMs: number;
  readonly listEveryMs: number;
  readonly listLagMs: number;

  constructor(private readonly settings: ExecSettings) {
    this.timeoutMs = settings.timeoutMs;
    this.listEveryMs = settings.listEveryMs;
    this.listLagMs = settings.listLagMs;
  }

  async launch(
    { instance, type, token }: LaunchRequest,
    abandoned: AbortSignal,
  ): ReturnType<Provider['launch']> {
    const worker = workerSetup(instance, type, this.settings.joinUrl);
    const input = { instance, type: type.name, spot: type.spot, parameters: type.parameters, token, worker };
    const answer = parseJson(await this.run('launch', input, abandoned));
    return refused.safeParse(answer).data ?? parse(launched, answer);
  }

  async terminate(
    { instance, type, providerId }: TerminateRequest,
    abandoned: AbortSignal,
  ): Promise<Termination> {
    const input = { instance, type: type.name, parameters: type.parameters, providerId };
    const output = await this.run('terminate', input, abandoned);
    try {
      return unfinished.parse(JSON.parse(output)).state;
    } catch {
      // A program that has ended the machine may print anything.
      return 'gone';
    }
  }

  async list(abandoned: AbortSignal): Promise<ListedInstance[]> {
    const { instances } = parse(listing, parseJson(await this.run('list', {}, abandoned)));
    return instances.map(({ preemptAt, ...machine }) =>
      preemptAt ? { ...machine, preemptAtMs: Math.max(0, Date.parse(preemptAt)) } : machine,
    );
  }

  private run(call: 'launch' | 'terminate' | 'list', input: object, abandoned: AbortSignal): Promise<string> {
    const { folder, env, [call]: command } = this.settings;
    const line = `${JSON.stringify({ version: CONTRACT_VERSION, ...input })}\n`;
    return runProgram(command, line, { cwd: folder, env }, abandoned);
  }
}
