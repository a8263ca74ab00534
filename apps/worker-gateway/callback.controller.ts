import type { IncomingMessage } from 'node:http';
import { Controller, Inject, Param, Post, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { readJson, type NatsGcsLink } from '#bus';
import {
  assertOk,
  BerthError,
  byteOperationOf,
  CALLBACK_PATH,
  clientByteOperations,
  decodePacket,
  encodePacket,
  familyOf,
  isOperation,
  parse,
  request as envelope,
} from '#contracts';
import { attemptOfToken } from '#runtime';
import { bearerToken, BodyReader, GCS_LINK, SETTINGS } from '#service';
import type { Settings } from './settings.js';

/** A node need reach nothing but a gateway, so that passes on what a task asks with its job's token. gcs judges it. */
@Controller(`${CALLBACK_PATH}/v1`)
export class CallbackController {
  private readonly bodies = new BodyReader();

  constructor(
    @Inject(GCS_LINK) private readonly gcs: NatsGcsLink,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  @Post('bytes/:name')
  async bytes(
    @Param('name') typed: string,
    @Req() { raw }: FastifyRequest,
    @Res() response: FastifyReply,
  ): Promise<void> {
    const token = this.jobTokenIn(raw);
    const name = byteOperationOf(clientByteOperations, typed);
    const { json: input, body } = decodePacket(await this.bodies.read(raw));
    parse(envelope, { input });
    const answer = await this.gcs.bytes(name, { token, input }, body);
    await response
      .status(200)
      .type('application/octet-stream')
      .send(encodePacket(answer.result, answer.body));
  }

  @Post(':family/:name')
  async call(
    @Param() { family, name }: { family: string; name: string },
    @Req() { raw }: FastifyRequest,
    @Res() response: FastifyReply,
  ): Promise<void> {
    const token = this.jobTokenIn(raw);
    if (!isOperation(name) || familyOf(name) !== family)
      throw new BerthError('unknown-operation', `no operation is named ${JSON.stringify(name.slice(0, 80))}`);
    const input = readJson(await this.bodies.read(raw));
    const reply = await this.gcs.send(
      name,
      parse(envelope, { token, key: raw.headers['idempotency-key'], input }),
    );
    assertOk(reply);
    await response.status(200).send(reply);
  }

  private jobTokenIn(request: IncomingMessage): string {
    const token = bearerToken(request);
    if (attemptOfToken(this.settings.BERTH_SERVICE_TOKEN, token)) return token;
    throw new BerthError('unauthenticated', "token: a gateway takes only a job's, from BERTH_JOB_TOKEN");
  }
}
