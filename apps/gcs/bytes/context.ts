import type { ByteAnswer, ByteName, CheckedByteInput, Reply, Result } from '#contracts';
import type { FileStore } from '../storage/file-store.js';
import type { ParameterStore } from '../storage/parameter-store.js';
import type { Access } from './access.js';
import type { Input } from './input.js';
import type { Output } from './output.js';
import type { Tunnel, Side, Tunnels } from './tunnels.js';

/** What the handlers of both clients and workers work with. */
export interface ByteContext {
  access: Access;
  output: Output;
  input: Input;
  tunnels: Tunnels;
  files: FileStore;
  parameters: ParameterStore;
  resultsLimitBytes: number;
  whoami(token: string): Promise<Reply<Result<'whoami'>>>;
}

export type ByteHandlers<Names extends ByteName, Call> = {
  [N in Names]: (
    input: CheckedByteInput<N>,
    call: Call,
  ) => Promise<Pick<ByteAnswer<N>, 'result'> & { body?: Uint8Array }>;
};

/** The two sides differ only in how they show that a tunnel is theirs. */
export function channelHandlers<Call extends ByteContext & { body: Uint8Array }>(
  side: Side,
  isOwn: (tunnel: Tunnel, call: Call) => boolean | Promise<boolean>,
): ByteHandlers<'tunnel.write' | 'tunnel.read' | 'tunnel.close', Call> {
  const find = (id: string, call: Call): Promise<Tunnel> =>
    call.tunnels.find(id, side, (found) => isOwn(found, call));
  return {
    'tunnel.write': async (input, call) => ({
      result: { offset: await call.tunnels.write(await find(input.tunnel, call), side, input, call.body) },
    }),
    'tunnel.read': async (input, call) => call.tunnels.read(await find(input.tunnel, call), side, input),
    async 'tunnel.close'({ tunnel, channel }, call) {
      call.tunnels.close(await find(tunnel, call), side, channel);
      return { result: {} };
    },
  };
}
