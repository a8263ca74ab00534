import { Controller, Inject, Param, Put, Req } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { BerthError, LIMITS, parse, sha256, type Reply, type Result } from '#contracts';
import { WORKDIR_STORE } from '../storage.module.js';
import type { PostgresWorkdirStore } from '../storage/workdir-store.js';
import { Dispatcher } from './dispatcher.js';
import { bearerToken, bodyOf } from './http-request.js';

const UPLOADS_AT_ONCE = 32;
const address = z.object({ digest: sha256 });

@Controller('v1/workdirs')
export class WorkdirController {
  private uploads = 0;

  constructor(
    @Inject(Dispatcher) private readonly dispatcher: Dispatcher,
    @Inject(WORKDIR_STORE) private readonly workdirs: PostgresWorkdirStore,
  ) {}

  @Put(':digest')
  async upload(@Param() params: object, @Req() { raw }: FastifyRequest): Promise<Reply<object>> {
    const { position, result } = await this.dispatcher.route('whoami', {
      token: bearerToken(raw),
      input: {},
    });
    const { role, session } = result as Result<'whoami'>;
    if (session || !['submitter', 'administrator'].includes(role))
      throw new BerthError('forbidden', "only a submitter's or an administrator's token may ship a folder");
    const { digest } = parse(address, params);
    if (this.uploads >= UPLOADS_AT_ONCE) throw new BerthError('busy', 'too many uploads at once; try again');
    this.uploads++;
    try {
      await this.workdirs.put(digest, bodyOf(raw, 'a shipped folder', LIMITS.workdirBytes));
    } catch (error) {
      if (error instanceof BerthError) throw error;
      throw new BerthError('unavailable', `the folder could not be stored: ${(error as Error).message}`);
    } finally {
      this.uploads--;
    }
    return { ok: true, position, result: {} };
  }
}
