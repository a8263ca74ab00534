import { Controller, HttpCode, Inject, Param, Post, Req } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { readJson } from '#bus';
import { LIMITS, type Reply } from '#contracts';
import { Dispatcher, operationOf, type Family } from './dispatcher.js';
import { bearerToken, bodyOf } from './http-request.js';

@Controller('v1')
export class HttpController {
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
    const pieces: Buffer[] = [];
    for await (const piece of bodyOf(raw, 'a request', LIMITS.requestBytes)) pieces.push(piece);
    const key = raw.headers['idempotency-key'] as string | undefined;
    return this.dispatcher.route(name, { token, key, input: readJson(Buffer.concat(pieces)) });
  }
}
