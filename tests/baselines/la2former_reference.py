"""LA2Former's Eq. 4–15 as they are printed, on the weights of our layers."""

import torch


def local_attention(layer, h, indices):
    count, heads = indices.shape[1], layer.head_shape[0]
    k = torch.arange(1, count + 1)
    alpha, s = layer.mask.sharpness, layer.mask.reach
    w = torch.sigmoid(-alpha * (k - torch.sigmoid(s) * (count - 1) - 1))  # Eq. 8
    h_knn = h[:, indices] * w[:, None]  # Eq. 7 and 9
    queries = layer.query(h)[:, :, None]  # Eq. 14
    keys, values = layer.key(h_knn), layer.value(h_knn) + layer.value_bias
    by_head = zip(*(x.chunk(heads, dim=-1) for x in (queries, keys, values)), strict=True)
    mixed = [torch.softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v for q, k, v in by_head]  # Eq. 15
    return torch.cat(mixed, dim=-1)[:, :, 0]


def global_attention(layer, h):
    projected = layer.query(h).exp(), layer.key(h).exp(), layer.value(h)  # Eq. 11, made positive
    mixed = []
    for q, k, v in zip(*(x.chunk(layer.heads, dim=-1) for x in projected), strict=True):
        q, k = (x / x.abs().sum(-1, keepdim=True) for x in (q, k))  # Eq. 12
        d = (q @ k.mT).sum(-1, keepdim=True)
        mixed.append(q @ (k.mT @ v) / d + q)  # Eq. 13
    return torch.cat(mixed, dim=-1)


def la2former(model, x, positions):
    indices = torch.cdist(positions, positions).argsort()[:, : model.neighbours]
    h = model.encode(torch.cat([x, positions.expand(len(x), -1, -1)], dim=-1))  # Eq. 4
    for block in model.blocks:
        bar, gla = block.mix_norm(h), block.mix
        both = global_attention(gla.far, bar), local_attention(gla.near, bar, indices)
        h = gla.merge(torch.cat(both, dim=-1)) + h  # Eq. 6 and 10
        h = block.feed_forward(h) + h
    return model.project(h)
