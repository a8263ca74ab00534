import type { IncomingMessage } from 'node:http';
import { Controller, HttpCode, Inject, Param, Post, Req } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { readJson } from '#bus';
import { BerthError, LIMITS, type Reply } from '#contracts';
import { Dispatcher, operationOf, type Family } from './dispatcher.js';
import { bearerToken, bodyOf } from './http-request.js';

const MAX_ARRIVING_BYTES = 64 * 2 ** 20;
/** Never turned away for the sake of larger ones. */
const SMALL_BYTES = 16 * 1024;

@Controller('v1')
export class HttpController {
  private arrivingBytes = 0;

  constructor(@Inject(Dispatcher) private readonly dispatcher: Dispatcher) {}

  @Post('commands/:name')
  @HttpCode(200)
  command(@Param('name') name: string, @Req() request: FastifyRequest): Promise<Reply> {
    return this.handle('commands', name, request);
  }

  @Post('queries/:name')
  @HttpCode(200)
  query(@Param('name') name: string, @Req() request: FastifyRequest): Promise<Reply> {
    return this.handle('queries', name, request);
  }

  private async handle(family: Family, typed: string, { raw }: FastifyRequest): Promise<Reply> {
    const token = bearerToken(raw);
    const name = operationOf(family, typed);
    if (typeof name !== 'string') throw name;
    const input = readJson(await this.receive(raw));
    const key = raw.headers['idempotency-key'] as string | undefined;
    return this.dispatcher.route(name, { token, key, input });
  }

  /** Bodies are held before their token is checked, so all of them together are bounded too. */
  private async receive(request: IncomingMessage): Promise<Buffer> {
    const pieces: Buffer[] = [];
    let bytes = 0;
    try {
      for await (const piece of bodyOf(request, 'a request', LIMITS.requestBytes)) {
        pieces.push(piece);
        bytes += piece.length;
        this.arrivingBytes += piece.length;
        if (bytes > SMALL_BYTES && this.arrivingBytes > MAX_ARRIVING_BYTES)
          throw new BerthError('busy', 'too many large requests are arriving; retry soon');
      }
      return Buffer.concat(pieces);
    } finally {
      this.arrivingBytes -= bytes;
    }
  }
}
