// SPDX-License-Identifier: MIT

// Cpi prints each container's CPI, CPUs and memory, and whom it waits behind for a CPU, with
// nothing of cgperfd's but its schema. In a folder with a copy of this file, run:
//
//	protoc --go_out=. --go_opt=module=cgperfd --proto_path=/usr/share/cgperfd cgperf.proto
//	go mod init cgperfd
//	go get google.golang.org/protobuf@$(protoc-gen-go --version | cut -d' ' -f2)
//	go run . [SELECTOR...]
//
// That takes the generator's version of the library, since the latest may need a newer Go.
// In a module of your own, give protoc --go_opt=Mcgperf.proto=IMPORT/PATH.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "cgperfd/proto/cgperfv1"
)

const timeout = 30 * time.Second

func writeFrame(w io.Writer, message proto.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.AppendUvarint(nil, uint64(len(body))), body...))
	return err
}

func readFrame(r *bufio.Reader, message proto.Message) error {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return proto.Unmarshal(body, message)
}

func ask(socket string, request *pb.Request) (*pb.Response, error) {
	connection, err := net.DialTimeout("unix", socket, timeout)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	if err := connection.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}

	if err := writeFrame(connection, request); err != nil {
		return nil, err
	}
	response := &pb.Response{}
	if err := readFrame(bufio.NewReader(connection), response); err != nil {
		return nil, fmt.Errorf("no answer from cgperfd: %w", err)
	}
	if refusal := response.GetError(); refusal != nil {
		return nil, errors.New(refusal.GetText())
	}
	return response, nil
}

// A getter returns zero for an absent field, so this takes the field itself, which is then nil.
func format[T any](layout string, value *T, absent string) string {
	if value == nil {
		return absent
	}
	return fmt.Sprintf(layout, *value)
}

func describe(container *pb.Container) string {
	var memory *uint64
	if container.Usage != nil {
		memory = container.Usage.MemoryBytes
	}
	line := fmt.Sprintf("%s cpi=%s cpus=%s memory_bytes=%s",
		format("%s", container.Name, container.GetId()),
		format("%.2f", container.Cpi, container.GetCpiMissing().String()),
		format("%.2f", container.Cpus, "-"), format("%d", memory, "-"))

	// The largest share comes first, and only a neighbour's has an id.
	for _, share := range container.GetRunqueue().GetShares() {
		if share.Id != nil {
			return fmt.Sprintf("%s waited=%v behind=%s", line, time.Duration(share.GetDeltaNs()),
				format("%s", share.Name, share.GetId()))
		}
	}
	return line
}

func main() {
	log.SetFlags(0)
	socket := os.Getenv("CGPERF_SOCKET")
	if socket == "" {
		socket = "/run/cgperfd/cgperfd.sock"
	}

	response, err := ask(socket, &pb.Request{
		Id: proto.Uint64(1),
		Body: &pb.Request_Snapshot{Snapshot: &pb.SnapshotRequest{
			Selectors: os.Args[1:],
			WindowNs:  proto.Uint64(uint64(time.Minute)),
			Fields: []pb.SnapshotRequest_Field{pb.SnapshotRequest_COUNTERS, pb.SnapshotRequest_CPU,
				pb.SnapshotRequest_MEMORY, pb.SnapshotRequest_RUNQUEUE},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, container := range response.GetSnapshot().GetContainers() {
		fmt.Println(describe(container))
	}
	if unmatched := response.GetSnapshot().GetUnmatched(); len(unmatched) > 0 {
		log.Fatalf("no container matches %s", strings.Join(unmatched, ", "))
	}
}
